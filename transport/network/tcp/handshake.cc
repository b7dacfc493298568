#include "transport/network/tcp/handshake.h"

// Not OpenSSL, whose exit handler frees what the watchdog's thread may still be using.
#include <sodium.h>

#include <cstring>

#include "support/codec.h"
#include "support/random.h"

namespace weft::network {

LinkKey::LinkKey(std::string_view secret) {
  ::crypto_hash_sha256(key_.data(), reinterpret_cast<const unsigned char*>(secret.data()), secret.size());
  std::memcpy(&id_, proof(Role::name, {}, {}).data(), sizeof id_);
}

Response LinkKey::respond_to(const Challenge& challenge) const {
  Response response{id_, {random_number(), random_number()}};
  response.proof = proof(Role::dialler, challenge, response);
  return response;
}

Proof LinkKey::proof(Role role, const Challenge& challenge, const Response& response) const {
  const std::string text = encoded(role) + encoded(challenge) + encoded(response.nonce);
  Proof code{};
  ::crypto_auth_hmacsha256(code.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                           key_.data());
  return code;
}

bool LinkKey::is_proof(const Proof& given, Role role, const Challenge& challenge,
                       const Response& response) const {
  return ::crypto_verify_32(given.data(), proof(role, challenge, response).data()) == 0;
}

}  // namespace weft::network
