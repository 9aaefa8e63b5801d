// Reads queries and the KV cache as rows of float32, however they are laid out and quantized.
#pragma once

#include <optional>

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/ops/attention/inference_call.h"
#include "generated/attention.h"

namespace emu::inference {

inline Grid grid_of(In tensor, std::string_view layout, int64_t heads) {
  return {"an operand", tensor.sizes(), layout, heads, tensor.strides()};
}

inline Tensor with_dense_rows(In tensor) {
  return tensor.stride(-1) == 1 ? tensor : tensor.contiguous();
}

// Returns null for an absent tensor.
inline const float* floats_of(In dense) {
  return dense.defined() ? dense.const_data_ptr<float>() : nullptr;
}

inline Tensor dense_floats(In tensor) {
  return tensor.defined() ? decoded(tensor).contiguous() : tensor;
}

class HeadReader {
 public:
  HeadReader() = default;

  // An absent tensor has rows of width 0.
  HeadReader(In tensor, std::string_view layout, int64_t heads) {
    if (!tensor.defined()) return;
    const ScalarType dtype = tensor.scalar_type() == at::kInt ? kInt4 : tensor.scalar_type();
    const bool narrow = c10::elementSize(dtype) == 1;
    tensor_ = with_dense_rows(tensor.itemsize() == 1 ? tensor.view(at::kByte) : tensor);
    if (narrow) {
      tensor_ = tensor_.view(at::kByte);
      lookup_table_ = decoded(at::arange(256).to(at::kByte).view(dtype));
    }
    grid_ = grid_of(tensor_, layout, heads);
    width_ = grid_.width * (narrow ? lookup_table_.numel() / 256 : 1);
    if (narrow || tensor_.numel() == 0) return;
    // This view has a row starting at every element, so an element's offset is also a row index.
    const int64_t strip = grid_.width / grid_.strips;
    const int64_t last = grid_.offset(grid_.batch - 1, heads - 1, grid_.length - 1) +
                         (grid_.strips - 1) * grid_.strip_stride;
    halves_.emplace(tensor_.as_strided({last + 1, strip}, {1, 1}));
  }

  int64_t width() const { return width_; }

  void read(int64_t item, int64_t head, int64_t token, float* row) const {
    if (width_ == 0) return;
    int64_t offset = grid_.offset(item, head, token);
    const int64_t count = grid_.strips == 1 ? width_ : width_ / grid_.strips;
    for (const float* end = row + width_; row < end; row += count, offset += grid_.strip_stride) {
      if (halves_) {
        halves_->read(offset, row);
      } else {
        look_up(tensor_.const_data_ptr<uint8_t>() + offset, row, count);
      }
    }
  }

 private:
  void look_up(const uint8_t* bytes, float* row, int64_t count) const {
    const auto* table = lookup_table_.const_data_ptr<float>();
    if (width_ == grid_.width) {
      for (int64_t i = 0; i < count; ++i) row[i] = table[bytes[i]];
    } else {
      for (int64_t i = 0; i < count; ++i) row[i] = table[int64_t{2} * bytes[i / 2] + i % 2];
    }
  }

  Tensor tensor_;
  Tensor lookup_table_;  // the one or two values that each byte decodes to
  std::optional<RowReader> halves_;
  Grid grid_;
  int64_t width_ = 0;
};

// Turns a row into (row + offset) * scale.
class Dequantizer {
 public:
  Dequantizer() = default;

  Dequantizer(In scale, In offset, int64_t mode, const Call& call, int64_t width)
      : scale_(dense_floats(scale)), offset_(dense_floats(offset)), paged_(mode == 4 || mode == 5) {
    const bool by_channel = mode == 0 && scale.numel() > 1;
    const bool by_token = mode != 0 && mode != 2;
    const int64_t heads = mode == 1 || mode == 4 || (mode == 0 && !by_channel) ? 1 : call.key_heads;
    const int64_t items = paged_ ? call.key.batch : by_token ? std::ssize(call.sequences) : 1;
    if (by_channel || mode == 6) group_ = by_channel ? 1 : 32;
    const int64_t groups = group_ > 0 ? width / group_ : 1;
    const std::array sizes{items, heads, scale.numel() / (items * heads * groups), groups};
    grid_ = Grid("a scale", sizes, "BNSD", heads);
  }

  // Whether the scales are stored in blocks, like the paged KV cache.
  bool is_paged() const { return paged_; }

  void apply(int64_t item, int64_t head, int64_t token, std::span<float> row) const {
    if (!scale_.defined()) return;
    const int64_t start = grid_.offset(item, head, token);
    const float* scale = floats_of(scale_) + start;
    const float* offset = offset_.defined() ? floats_of(offset_) + start : nullptr;
    const size_t group = group_ > 0 ? group_ : row.size();
    for (size_t i = 0; i * group < row.size(); ++i) {
      const float shift = offset != nullptr ? offset[i] : 0;
      for (float& value : row.subspan(i * group, group)) value = (value + shift) * scale[i];
    }
  }

 private:
  Tensor scale_, offset_;
  bool paged_ = false;
  Grid grid_;
  int64_t group_ = 0;  // how many channels share a scale; 0 for all
};

// One half of the KV cache: the keys, each followed by its RoPE part, or the values.
class KvCache {
 public:
  enum Part : uint8_t { kKeys, kValues };

  KvCache(Operands& o, const Call& call, Part part) : call_(call), table_(o.tensor(kTable)) {
    const auto heads_of = [&](In tensor) {
      return HeadReader(tensor, call.cache_layout(tensor.defined() ? tensor.dim() : 0),
                        call.key_heads);
    };
    const bool keys = part == kKeys;
    const auto pick = [&](ParameterName of_keys, ParameterName of_values) {
      return keys ? of_keys : of_values;
    };
    own_ = heads_of(o.tensor(pick("key", "value")));
    shared_ = heads_of(o.tensor(pick("keySharedPrefix", "valueSharedPrefix")));
    if (keys) rope_ = heads_of(o.tensor("keyRope"));

    const Tensor both = o.tensor("antiquantScale");
    const Tensor both_offsets = o.tensor("antiquantOffset");
    if (const Tensor scale = o.tensor(pick("keyAntiquantScale", "valueAntiquantScale"));
        scale.defined()) {
      dequantizer_ = {scale, o.tensor(pick("keyAntiquantOffset", "valueAntiquantOffset")),
                      o.integer(pick("keyAntiquantMode", "valueAntiquantMode")), call, width()};
    } else if (both.defined()) {
      dequantizer_ = {both.select(0, part),
                      both_offsets.defined() ? both_offsets.select(0, part) : Tensor(),
                      call.decodes ? o.integer("antiquantMode", 0) : 0, call, width()};
    }
  }

  int64_t width() const { return own_.width() + rope_.width(); }

  void gather(const Sequence& sequence, int64_t head, Range columns, float* row) const {
    for (int64_t column = columns.first; column < columns.end; ++column, row += width()) {
      int64_t item = sequence.index;
      int64_t token = sequence.keys.first + column - call_.prefix;
      if (column < call_.prefix) {
        shared_.read(0, head, column, row);
      } else {
        if (call_.paged) {
          item = block_of(sequence, token / call_.block_size);
          token %= call_.block_size;
        }
        own_.read(item, head, token, row);
        rope_.read(item, head, token, row + own_.width());
      }
      const bool paged = dequantizer_.is_paged();
      dequantizer_.apply(paged ? item : sequence.index, head,
                         paged ? token : call_.left_padding(sequence.keys) + column,
                         {row, static_cast<size_t>(width())});
    }
  }

 private:
  int64_t block_of(const Sequence& sequence, int64_t place) const {
    const int32_t block =
        blocks_[sequence.index * table_.strides()[0] + place * table_.strides()[1]];
    TORCH_CHECK(block >= 0 && block < call_.key.batch, "blockTable names the block ", block,
                " for sequence ", sequence.index, ", but the cache has ", call_.key.batch);
    return block;
  }

  const Call& call_;
  Tensor table_;
  const int32_t* blocks_ = table_.defined() ? table_.const_data_ptr<int32_t>() : nullptr;
  HeadReader own_, shared_, rope_;
  Dequantizer dequantizer_;
};

}  // namespace emu::inference
