// Implements c10::GeneratorImpl for the NPU, also during graph capture.
#include "csrc/backend/generator.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

#include "csrc/core/errors.h"
#include "csrc/memory/pinned_memory.h"
#include "csrc/stream/capture.h"

namespace npu {
namespace {

// The same layout as in CUDA's and the vendor's generators, so that checkpoints work with all
// three.
struct Position {
  uint64_t seed;
  uint64_t offset;
};

// Generators may share a state, through graphsafe_set_state.
struct State {
  Position get() {
    const std::lock_guard lock(mutex);
    return position;
  }

  Position advance(uint64_t step, bool in_capture) {
    const std::lock_guard lock(mutex);
    if (!in_capture) ++uses_outside_captures;
    return std::exchange(position, {position.seed, position.offset + step});
  }

  std::mutex mutex;
  Position position{c10::default_rng_seed_val, 0};
  uint64_t uses_outside_captures = 0;
};

bool is_current_stream_capturing(DeviceIndex index) {
  Device* device = Device::if_open(index < 0 ? current_device() : index);
  return device != nullptr && device->is_capturing() &&
         Stream::current(device->index()).capture() != nullptr;
}

class GeneratorImpl final : public c10::GeneratorImpl {
 public:
  explicit GeneratorImpl(DeviceIndex device,
                         std::shared_ptr<State> state = std::make_shared<State>())
      : c10::GeneratorImpl({kNpu, device}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        state(std::move(state)) {}

  void set_current_seed(uint64_t seed) override { move_to({seed, 0}); }
  uint64_t current_seed() const override { return state->get().seed; }
  uint64_t get_offset() const override { return state->get().offset; }
  void set_offset(uint64_t offset) override { move_to({current_seed(), offset}); }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return current_seed();
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(Position)}, at::kByte);
    const Position position = state->get();
    std::memcpy(bytes.mutable_data_ptr(), &position, sizeof(Position));
    return bytes.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(Position),
                "RNG state is wrong size: an NPU generator's has ", sizeof(Position),
                " bytes, not ", bytes.numel(), ". Pass one from torch.npu.get_rng_state().");
    Position position{};
    std::memcpy(&position, bytes.data(), sizeof(Position));
    move_to(position);
  }

  c10::intrusive_ptr<c10::GeneratorImpl> graphsafe_get_state() const override {
    return c10::make_intrusive<GeneratorImpl>(device_.index(), state);
  }

  void graphsafe_set_state(const c10::intrusive_ptr<c10::GeneratorImpl>& other) override {
    const auto* ours = dynamic_cast<const GeneratorImpl*>(other.get());
    TORCH_CHECK(ours != nullptr, "Expected an NPU generator, but got one for ", other->device());
    state = ours->state;
  }

  std::shared_ptr<State> state;

 private:
  void move_to(Position position) {
    TORCH_CHECK(position.offset % 4 == 0, "offset must be a multiple of 4");
    if (position.seed != current_seed() && is_current_stream_capturing(device_.index()))
      refuse_during_capture("Changing a generator's seed");
    const std::lock_guard lock(state->mutex);
    state->position = position;
  }

  GeneratorImpl* clone_impl() const override {
    auto* twin = new GeneratorImpl(device_.index());
    twin->state->position = state->get();
    return twin;
  }
};

// The random numbers that a graph draws from one generator. See Note [Random numbers in graphs].
class CapturedDraws final : public Capture::Part {
 public:
  // The seed's buffer is not from the graph's pool, where an earlier operator might overwrite it.
  CapturedDraws(std::shared_ptr<State> state, const Device& device) : state_(std::move(state)) {
    device.bind();
    call(cann::aclrtMallocAlign32, &words_, 2 * kSpacing, ACL_MEM_MALLOC_HUGE_FIRST);
    const std::lock_guard lock(state_->mutex);
    start_ = state_->position.offset;
    uses_at_start_ = state_->uses_outside_captures;
  }
  CapturedDraws(const CapturedDraws&) = delete;
  CapturedDraws& operator=(const CapturedDraws&) = delete;
  ~CapturedDraws() override {
    if (is_alive()) cann::aclrtFree(words_);
  }

  RandomState draw(uint64_t step) {
    const Position position = state_->advance(step, /*in_capture=*/true);
    return {static_cast<int64_t>(position.seed), static_cast<int64_t>(position.offset - start_),
            words_, static_cast<char*>(words_) + kSpacing};
  }

  // A capture itself consumes no random numbers.
  void capture_ended() noexcept override {
    const std::lock_guard lock(state_->mutex);
    step_ = state_->position.offset - start_;
    if (state_->uses_outside_captures == uses_at_start_) state_->position.offset = start_;
  }

  void before_replay(Stream stream) override {
    const Position position = state_->advance(step_, /*in_capture=*/false);
    const c10::DataPtr staged = pinned_allocator().allocate(kSpacing + 8);
    std::memcpy(staged.get(), &position.seed, 8);
    std::memcpy(static_cast<char*>(staged.get()) + kSpacing, &position.offset, 8);
    record_pinned_use(staged.get(), stream);
    stream.submit([to = words_, from = staged.get(), on = stream.handle()] {
      call(cann::aclrtMemcpyAsync, to, kSpacing + 8, from, kSpacing + 8, ACL_MEMCPY_HOST_TO_DEVICE,
           on);
    });
  }

 private:
  static constexpr size_t kSpacing = 64;  // the alignment of operands

  std::shared_ptr<State> state_;
  void* words_ = nullptr;
  uint64_t start_;
  uint64_t uses_at_start_;
  uint64_t step_ = 0;
};

std::array<at::Generator, kMaxDevices>& default_generators() {
  static auto& generators = *[] {
    auto* made = new std::array<at::Generator, kMaxDevices>;
    for (DeviceIndex device = 0; device < kMaxDevices; ++device) {
      (*made)[device] = at::make_generator<GeneratorImpl>(device);
      (*made)[device].get<GeneratorImpl>()->state->position.seed =
          c10::detail::getNonDeterministicRandom(/*is_cuda=*/true);
    }
    return made;
  }();
  return generators;
}

}  // namespace

const at::Generator& default_generator(DeviceIndex device) {
  if (device >= kMaxDevices) check_device_index(device);
  return default_generators()[device < 0 ? current_device() : device];
}

void seed_all_generators(uint64_t seed) {
  for (at::Generator& generator : default_generators()) {
    const std::lock_guard lock(generator.mutex());
    generator.set_current_seed(seed);
  }
}

at::Generator new_generator(DeviceIndex device) {
  return at::make_generator<GeneratorImpl>(device);
}

RandomState next_random_state(const std::optional<at::Generator>& generator, DeviceIndex device) {
  // The step of the vendor's adapter on A2 and A3, where each call has its own subsequence.
  constexpr uint64_t kStep = 12;
  const at::Generator& chosen =
      generator && generator->defined() ? *generator : default_generator(device);
  TORCH_CHECK(chosen.device().type() == kNpu,
              "Expected a 'npu' device type for generator but found '", chosen.device().type(),
              "'. Make it with torch.Generator(device='npu').");
  const std::shared_ptr<State> state = chosen.get<GeneratorImpl>()->state;
  const Stream stream = Stream::current(device);
  if (Capture* capture = stream.capture()) {
    const auto make = [&] { return std::make_unique<CapturedDraws>(state, stream.device()); };
    return static_cast<CapturedDraws&>(capture->part(state.get(), make)).draw(kStep);
  }
  const Position position = state->advance(kStep, /*in_capture=*/false);
  return {static_cast<int64_t>(position.seed), static_cast<int64_t>(position.offset)};
}

}  // namespace npu
