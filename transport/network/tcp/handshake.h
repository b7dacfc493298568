// How the two ends of a socket prove that they hold the job's key, before either acts on anything else.
//
//   listener to dialler   Challenge
//   dialler to listener   Response
//   listener to dialler   Proof
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft::network {

using Proof = std::array<uint8_t, 32>;

struct Challenge {
  uint64_t listener = 0;  // its endpoint's id
  std::array<uint64_t, 2> nonce{};
};

struct Response {
  uint64_t key = 0;  // its id, since a process may be in several jobs
  std::array<uint64_t, 2> nonce{};
  Proof proof{};
};

class LinkKey {
 public:
  enum class Role : uint64_t { name, dialler, listener };

  explicit LinkKey(std::string_view secret);

  uint64_t id() const { return id_; }
  Response respond_to(const Challenge& challenge) const;
  // The response's own proof is left out.
  Proof proof(Role role, const Challenge& challenge, const Response& response) const;
  bool is_proof(const Proof& given, Role role, const Challenge& challenge, const Response& response) const;

 private:
  std::array<uint8_t, 32> key_{};
  uint64_t id_ = 0;
};

}  // namespace weft::network
