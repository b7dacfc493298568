// What both ends of the control plane need of gRPC: its start, its settings, and the opening of a stream.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "launcher/wire/job_key.h"
#include "launcher/wire/protobuf.h"
#include "launcher/wire/session.h"
#include "launcher/wire/streams.h"

namespace weft::launcher {

// The roles in the proofs that open a stream.
inline constexpr const char* kCoordinatorRole = "coordinator";
inline constexpr const char* kCallerRole = "caller";
// For the handshakes of TLS and of the proofs together.
inline constexpr Seconds kHandshakeLimit{20};
// A job's hosts all call at once, and their handshakes then end together, at some 2 ms each.
inline constexpr Seconds kFirstHandshakeLimit{90};

// Throws, with the limit's name, if this process has no room for gRPC.
void start_grpc();

std::map<std::string, int> channel_settings();

// Those in the folder `tls` or, if that is empty, the job's own.
Certificates certificates_for(const JobKey& key, const std::string& tls);

// For a session whose stream has just ended.
Outage outage_of(const Session& session);

// Unset for a message of another version of Weft, which its Hello will refuse.
template <class T>
std::optional<T> message_in(const google::protobuf::Message& proto) {
  try {
    return from_proto<T>(proto);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

}  // namespace weft::launcher
