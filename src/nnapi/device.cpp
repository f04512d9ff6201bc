#include "nnapi/device.hpp"

#include "nnapi/model.hpp"

using namespace redpoll;
using namespace redpoll::nnapi;

struct ANeuralNetworksDevice {
  const char* name;
  const char* version;
  int32_t type;
  int64_t level;
};

namespace {

ANeuralNetworksDevice processor{"redpoll", REDPOLL_VERSION, ANEURALNETWORKS_DEVICE_CPU,
                                ANEURALNETWORKS_FEATURE_LEVEL_7};

template <class T>
int query(const char* function, const ANeuralNetworksDevice* device, T ANeuralNetworksDevice::*fact, T* answer) {
  return result_of(function, [&] {
    expect_given(device, answer);
    *answer = device->*fact;
  });
}

}  // namespace

void redpoll::nnapi::validate_devices(const ANeuralNetworksDevice* const* devices, uint32_t count) {
  expect_given(devices);
  for (const ANeuralNetworksDevice* device : std::span(devices, count)) expect_given(device);
  validate(count == 1 && devices[0] == &processor, "the list must hold the one device, once");
}

int64_t ANeuralNetworks_getRuntimeFeatureLevel() { return processor.level; }

int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  return result_of(__func__, [&] {
    expect_given(count);
    *count = 1;
  });
}

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice** device) {
  return result_of(__func__, [&] {
    expect_given(device);
    validate(index == 0, "there is no device {}", index);
    *device = &processor;
  });
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  return query(__func__, device, &ANeuralNetworksDevice::name, name);
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  return query(__func__, device, &ANeuralNetworksDevice::type, type);
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  return query(__func__, device, &ANeuralNetworksDevice::version, version);
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level) {
  return query(__func__, device, &ANeuralNetworksDevice::level, level);
}

int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device) {
  return result_of(__func__, [&] { expect_given(device); });
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(const ANeuralNetworksModel* model,
                                                          const ANeuralNetworksDevice* const* devices,
                                                          uint32_t device_count, bool* supported) {
  return result_of(__func__, [&] {
    expect_given(model, devices, supported);
    const size_t count = model->finished()->operations.size();
    validate_devices(devices, device_count);
    std::fill_n(supported, count, true);
  });
}
