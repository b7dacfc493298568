// NVML, loaded at run time and called by its functions' names.
#pragma once

#include <optional>
#include <string>

#include "support/error.h"
#include "support/shared_library.h"
#include "topology/discover/nvml_abi.h"

namespace weft {

class Nvml {
 public:
  // Throws where NVML cannot be used.
  Nvml() { require("nvmlInit_v2"); }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() { call("nvmlShutdown"); }

  // A function that this driver lacks is "not supported".
  template <class... Args>
  nvml::Status call(const char* function, Args... args) const {
    void* address = library_.find(function);
    return address != nullptr ? reinterpret_cast<nvml::Status (*)(Args...)>(address)(args...)
                              : nvml::kNotSupported;
  }

  template <class... Args>
  void require(const char* function, Args... args) const {
    if (const nvml::Status status = call(function, args...))
      fail(ErrorCode::system, "{}: {}", function, explain(status));
  }

  // For the functions whose last argument is the result.
  template <class Result = unsigned, class... Args>
  std::optional<Result> get(const char* function, Args... args) const {
    Result result{};
    return call(function, args..., &result) == nvml::kSuccess ? std::optional(result) : std::nullopt;
  }

  template <class... Args>
  std::string text(const char* function, Args... args) const {
    nvml::Text buffer{};
    call(function, args..., buffer.data(), static_cast<unsigned>(buffer.size()));
    return buffer.data();
  }

  std::optional<unsigned> field(nvml::Device device, nvml::Field field, unsigned scope = 0) const {
    nvml::FieldValue value{field, scope};
    const bool known = call("nvmlDeviceGetFieldValues", device, 1, &value) == nvml::kSuccess &&
                       value.status == nvml::kSuccess;
    return known ? std::optional(value.value) : std::nullopt;
  }

  std::string explain(nvml::Status status) const {
    return reinterpret_cast<const char* (*)(nvml::Status)>(library_.require("nvmlErrorString"))(status);
  }

 private:
  SharedLibrary library_{"libnvidia-ml.so.1"};
};

}  // namespace weft
