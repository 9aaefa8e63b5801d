// The launch path while a tool observes it: the profiler, the log, the FLOP counter or the checker.
#include <chrono>

#include "abi/aclnn/fusion.h"
#include "csrc/core/errors.h"
#include "csrc/launch/call.h"
#include "csrc/launch/flops.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/request.h"
#include "csrc/stream/activity.h"
#include "csrc/stream/fault_sites.h"

namespace npu::detail {
namespace {

// A Triton kernel goes by its own name.
const char* observed_name(const Request& request) {
  return &request.entry == &aclnn::RunTriton ? intern(request.arguments[0].items<char>())
                                             : request.entry.name;
}

std::string described(const Request& request) {
  std::string operands;
  request.for_each_tensor([&](size_t position, In tensor) {
    operands += c10::str(operands.empty() ? "" : ", ", request.entry.parameter_name(position), "=",
                         c10::getDtypeNames(tensor.scalar_type()).first, tensor.sizes());
  });
  return c10::str(observed_name(request), "(", operands, ")");
}

// Uses the column names and separators of the vendor's kernel_details.csv.
void add_operands(Activity& activity, const Request& request, const std::string& side,
                  bool written) {
  std::vector<std::string> shapes;
  std::vector<std::string_view> dtypes;
  std::vector<std::string_view> formats;
  request.for_each_tensor([&](size_t position, In tensor) {
    const aclnn::Declaration& entry = request.entry;
    if (written ? !entry.written.contains(position) : entry.write_only.contains(position)) return;
    shapes.push_back(c10::Join(",", tensor.sizes()));
    dtypes.emplace_back(c10::toString(tensor.scalar_type()));
    formats.emplace_back(is_fractal(tensor) ? "FRACTAL_NZ" : "ND");
  });
  activity.add(side + " Shapes", c10::Join(";", shapes));
  activity.add(side + " Data Types", c10::Join(";", dtypes));
  activity.add(side + " Formats", c10::Join(";", formats));
}

}  // namespace

MaybeRefusal launch_observed(const Request& request) {
  if (request.workspace != nullptr && request.workspace->only_measure)
    return launch_unobserved(request);
  const Stream stream = Stream::current(request.device);
  const char* name = observed_name(request);
  if (log::is_on(log::kOpPlugin, log::kInfo))
    log::write(log::kOpPlugin, log::kInfo, described(request));

  Activity activity(Activity::kKernel, name, stream);
  const auto start = std::chrono::steady_clock::now();
  if (MaybeRefusal refused = launch_unobserved(request)) {
    activity.cancel();
    log::write(log::kOpPlugin, log::kInfo, *refused);
    return refused;
  }
  const std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;
  if (is_observed_by(Observer::kFaultSites)) record_launch(stream, name);
  if (activity) {
    add_operands(activity, request, "Input", /*written=*/false);
    add_operands(activity, request, "Output", /*written=*/true);
  }
  activity.end();
  log::write(log::kDispatch, log::kInfo, name, " on stream ", stream.id(),
             " of npu:", +request.device);
  log::write(log::kDispatchTime, log::kInfo, name, " took ", spent.count(), " us on the host");
  if (is_observed_by(Observer::kFlops) || is_observed_by(Observer::kChecker)) count_launch(request);
  return std::nullopt;
}

}  // namespace npu::detail
