#include "api/devices.hpp"

#include "report.hpp"

namespace redpoll::cli {

Status list_devices(const Arguments& arguments) {
  Report report;
  for (const DeviceInfo& device : devices()) {
    report.json["devices"].push_back({{"name", device.name}, {"kind", device.kind}, {"memory", device.memory}});
    report.lines +=
        text("{:<10}  {:>6.1f} GiB  {}\n", device.kind, static_cast<double>(device.memory) / (1 << 30), device.name);
  }
  if (const std::string lack = why_no_gpu(); !lack.empty()) {
    report.json["no_gpu"] = lack;
    report.lines += text("--device gpu: {}\n", lack);
  }
  report.print(arguments);
  return Status::kSuccess;
}

}  // namespace redpoll::cli
