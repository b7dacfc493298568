// What a job's token is turned into, so that the token itself never crosses the control plane.
#pragma once

#include <string>
#include <string_view>

namespace weft::launcher {

// In PEM.
struct Certificates {
  std::string authority;
  std::string key;
  std::string certificate;
};

// Jobs meet at whichever address answers, so certificates name the service and not a host.
inline constexpr const char* kCertificateName = "weft";

class JobKey {
 public:
  // A token that may have been chosen by a person is stretched first, which takes about 0.1 s.
  explicit JobKey(std::string_view token);

  // A key that only those who hold the token can derive, and that is its own authority.
  Certificates issue_certificates() const;

  // Shows that `role` holds the token, to one who has sent the challenge.
  std::string proof(std::string_view role, std::string_view challenge) const;
  bool is_proof(std::string_view given, std::string_view role, std::string_view challenge) const;

 private:
  std::string secret_;
};

}  // namespace weft::launcher
