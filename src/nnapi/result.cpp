#include "nnapi/result.hpp"

#include <cstdio>
#include <cstdlib>

namespace redpoll::nnapi {

int result_of(const char* function, FunctionRef<void()> body) noexcept {
  const auto report = [&](const std::exception& error, ResultCode code) {
    if (std::getenv("REDPOLL_LOG") != nullptr) std::fprintf(stderr, "redpoll: %s: %s\n", function, error.what());
    return code;
  };
  try {
    body();
    return ANEURALNETWORKS_NO_ERROR;
  } catch (const Refusal& error) {
    return report(error, error.code);
  } catch (const ModelError& error) {
    return report(error, ANEURALNETWORKS_BAD_DATA);
  } catch (const LimitError& error) {
    return report(error, ANEURALNETWORKS_OUT_OF_MEMORY);
  } catch (const std::bad_alloc& error) {
    return report(error, ANEURALNETWORKS_OUT_OF_MEMORY);
  } catch (const std::exception& error) {
    return report(error, ANEURALNETWORKS_OP_FAILED);
  }
}

}  // namespace redpoll::nnapi
