#include "launcher/wire/job_key.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <memory>

#include "support/error.h"
#include "support/units.h"

namespace weft::launcher {
namespace {

using namespace std::string_view_literals;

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

// A P-256 key, from RFC 5915's encoding without the public part, which OpenSSL then computes.
Owned<EVP_PKEY> key_from(std::string scalar) {
  scalar.front() &= 0x7f;  // below the order of the curve
  const std::string der = fmt::format("{}{}{}", "\x30\x31\x02\x01\x01\x04\x20"sv, scalar,
                                      "\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"sv);
  const unsigned char* start = bytes_of(der);
  return own(::d2i_PrivateKey(EVP_PKEY_EC, nullptr, &start, std::ssize(der)), ::EVP_PKEY_free);
}

// It is valid at any time, so that the hosts' clocks need not agree.
Owned<X509> certify(EVP_PKEY* key, EVP_PKEY* authority) {
  constexpr const char* kAuthorityName = "weft job";
  const bool is_authority = key == authority;
  Owned<X509> owner = own(::X509_new(), ::X509_free);
  X509* const made = owner.get();
  const auto name = [](X509_NAME* field, const char* text) {
    return ::X509_NAME_add_entry_by_txt(field, "CN", MBSTRING_ASC, bytes_of(text), -1, -1, 0);
  };
  const Owned<X509_EXTENSION> extension =
      own(is_authority ? ::X509V3_EXT_conf_nid(nullptr, nullptr, NID_basic_constraints, "critical,CA:TRUE")
                       : ::X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name,
                                               fmt::format("DNS:{}", kCertificateName).c_str()),
          ::X509_EXTENSION_free);
  require(::X509_set_version(made, 2) &&
          ::ASN1_INTEGER_set(::X509_get_serialNumber(made), 2 - is_authority) &&
          ::ASN1_TIME_set_string(::X509_getm_notBefore(made), "700101000000Z") &&
          ::ASN1_TIME_set_string(::X509_getm_notAfter(made), "99991231235959Z") &&
          name(::X509_get_subject_name(made), is_authority ? kAuthorityName : kCertificateName) &&
          name(::X509_get_issuer_name(made), kAuthorityName) && ::X509_set_pubkey(made, key) &&
          ::X509_add_ext(made, extension.get(), -1) && ::X509_sign(made, authority, ::EVP_sha256()) > 0);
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
  std::string random(kKeyBytes, '\0');
  require(::RAND_priv_bytes(room_in(random), kKeyBytes) == 1);
  const Owned<EVP_PKEY> authority = key_from(proof("authority", ""));
  const Owned<EVP_PKEY> key = key_from(random);
  const auto certificate_of = [&](EVP_PKEY* subject) {
    return pem_from(
        [&](BIO* out) { return ::PEM_write_bio_X509(out, certify(subject, authority.get()).get()); });
  };
  return {certificate_of(authority.get()), pem_from([&](BIO* out) {
            return ::PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          certificate_of(key.get())};
}

std::string JobKey::proof(std::string_view role, std::string_view challenge) const {
  return hmac(secret_, fmt::format("{}:{}", role, challenge));
}

bool JobKey::is_proof(std::string_view given, std::string_view role, std::string_view challenge) const {
  const std::string right = proof(role, challenge);
  return given.size() == right.size() && ::CRYPTO_memcmp(given.data(), right.data(), right.size()) == 0;
}

}  // namespace weft::launcher
