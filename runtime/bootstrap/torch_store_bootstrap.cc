// A client of the TCPStore that torchrun serves, in the protocol of PyTorch 2.2 and later.
#include <algorithm>
#include <atomic>
#include <thread>

#include "runtime/bootstrap/bootstrap.h"
#include "support/socket/local_socket.h"
#include "support/socket/stream_socket.h"
#include "support/socket/tcp.h"
#include "support/units.h"

namespace weft {
namespace {

// From torch/csrc/distributed/c10d/TCPStoreBackend.hpp.
enum class Query : uint8_t { validate = 0, set = 1, get = 3, check = 5 };
constexpr uint32_t kMagic = 0x3C85F7CE;
constexpr char kReady = 0;

constexpr size_t kLongestEntry = 64 * kMiB;

std::string sized(const std::string& bytes) { return encoded(uint64_t{bytes.size()}) + bytes; }

StreamSocket connect(const std::string& address, Seconds timeout) {
  const std::string peer = fmt::format("torchrun's store at {}", address);
  for (const Deadline deadline(timeout); !deadline.expired();) {
    if (auto connection = connect_to_any(address, Seconds(2))) return {std::move(connection->socket), peer};
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  fail(ErrorCode::timeout, "{} has not answered in {:g} s (WEFT_TIMEOUT)", peer, timeout.count());
}

class TorchStoreBootstrap final : public Bootstrap {
 public:
  TorchStoreBootstrap(const std::string& address, std::string attempt, int rank, int size, Seconds timeout)
      : Bootstrap(rank, size), socket_(connect(address, timeout)), attempt_(std::move(attempt)) {
    socket_.write(encoded(Query::validate) + encoded(kMagic), timeout);
  }

  std::vector<std::string> exchange(const std::string& entry, Seconds timeout) override {
    static std::atomic<int> rounds = 0;
    const auto key = [&, round = ++rounds](int peer) {
      return sized(fmt::format("/weft/{}/{}/{}", attempt_, round, peer));
    };
    socket_.write(encoded(Query::set) + key(rank()) + sized(entry), timeout);
    return poll_for_entries(size(), timeout, [&](int peer) -> std::string {
      socket_.write(encoded(Query::check) + encoded(uint64_t{1}) + key(peer), timeout);
      if (socket_.read(1, timeout).front() != kReady) return {};
      socket_.write(encoded(Query::get) + key(peer), timeout);
      const auto bytes = decoded<uint64_t>(socket_.read(sizeof(uint64_t), timeout));
      if (bytes > kLongestEntry) fail(ErrorCode::system, "MASTER_PORT is not the port of torchrun's store");
      return socket_.read(bytes, timeout);
    });
  }

 private:
  StreamSocket socket_;
  std::string attempt_;
};

}  // namespace

std::unique_ptr<Bootstrap> torch_store_bootstrap(const std::string& address, const std::string& attempt,
                                                 int rank, int size, Seconds timeout) {
  return std::make_unique<TorchStoreBootstrap>(address, attempt, rank, size, timeout);
}

}  // namespace weft
