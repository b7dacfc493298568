#include "launcher/wire/job_key.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "support/error.h"
#include "support/units.h"

namespace weft::launcher {
namespace {

constexpr size_t kKeyBytes = 32;
// The length of the tokens that Weft draws.
constexpr size_t kRandomTokenLength = 32;
constexpr std::string_view kSalt = "weft control plane 1";

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void require(bool succeeded) {
  if (succeeded) return;
  const char* const reason = ::ERR_reason_error_string(::ERR_peek_error());
  if (errno == ENOMEM) throw std::bad_alloc();
  fail(ErrorCode::system, "OpenSSL cannot make the job's keys: {}", reason ? reason : "it gives no reason");
}

template <class T>
Owned<T> own(T* object, void (*release)(T*)) {
  require(object != nullptr);
  return {object, release};
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string hmac(std::string_view key, std::string_view text) {
  std::string code(kKeyBytes, '\0');
  require(::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
                 room_in(code), nullptr) != nullptr);
  return code;
}

// Through a store, the user's token follows a drawn one, which others may have read.
bool can_be_guessed(std::string_view token) {
  return token.size() != kRandomTokenLength && token.size() < 2 * kRandomTokenLength;
}

// Whoever connects sees a certificate, and can test guesses against it. scrypt makes each take 32 MiB.
std::string stretch(std::string_view token) {
  std::string key(kKeyBytes, '\0');
  require(::EVP_PBE_scrypt(token.data(), token.size(), bytes_of(kSalt), kSalt.size(), 1 << 15, 8, 1,
                           64 * kMiB, room_in(key), key.size()) == 1);
  return key;
}

// It is valid at any time, so that the hosts' clocks need not agree. Ed25519's signatures have nothing
// random, so every host makes the same bytes, and verifying is a comparison.
Owned<X509> certify(EVP_PKEY* key) {
  Owned<X509> owner = own(::X509_new(), ::X509_free);
  X509* const made = owner.get();
  X509_NAME* const name = ::X509_get_subject_name(made);
  require(::ASN1_INTEGER_set(::X509_get_serialNumber(made), 1) &&
          ::ASN1_TIME_set_string(::X509_getm_notBefore(made), "700101000000Z") &&
          ::ASN1_TIME_set_string(::X509_getm_notAfter(made), "99991231235959Z") &&
          ::X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, bytes_of(kCertificateName), -1, -1, 0) &&
          ::X509_set_issuer_name(made, name) && ::X509_set_pubkey(made, key) &&
          ::X509_sign(made, key, nullptr) > 0);
  return owner;
}

template <class Write>
std::string pem_from(const Write& write) {
  const Owned<BIO> memory = own(::BIO_new(::BIO_s_mem()), ::BIO_free_all);
  require(write(memory.get()) == 1);
  std::string text(::BIO_ctrl_pending(memory.get()), '\0');
  require(::BIO_read(memory.get(), text.data(), static_cast<int>(text.size())) == std::ssize(text));
  return text;
}

}  // namespace

JobKey::JobKey(std::string_view token)
    : secret_(can_be_guessed(token) ? stretch(token) : hmac(kSalt, token)) {}

Certificates JobKey::issue_certificates() const {
  const std::string seed = proof("certificate", "");
  const Owned<EVP_PKEY> key =
      own(::EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytes_of(seed), seed.size()),
          ::EVP_PKEY_free);
  const std::string certificate =
      pem_from([&](BIO* out) { return ::PEM_write_bio_X509(out, certify(key.get()).get()); });
  return {certificate, pem_from([&](BIO* out) {
            return ::PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          certificate};
}

std::string JobKey::proof(std::string_view role, std::string_view challenge) const {
  return hmac(secret_, fmt::format("{}:{}", role, challenge));
}

bool JobKey::is_proof(std::string_view given, std::string_view role, std::string_view challenge) const {
  const std::string right = proof(role, challenge);
  return given.size() == right.size() && ::CRYPTO_memcmp(given.data(), right.data(), right.size()) == 0;
}

}  // namespace weft::launcher
