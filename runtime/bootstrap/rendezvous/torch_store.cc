// A client of the TCPStore that torchrun serves, in the protocol of PyTorch 2.2 and later.
#include <algorithm>
#include <atomic>
#include <thread>

#include "runtime/bootstrap/rendezvous/rendezvous.h"
#include "support/socket/local_socket.h"
#include "support/socket/stream_socket.h"
#include "support/socket/tcp.h"

namespace weft {
namespace {

// From torch/csrc/distributed/c10d/TCPStoreBackend.hpp.
enum class Query : uint8_t { validate = 0, set = 1, get = 3, check = 5 };
constexpr uint32_t kMagic = 0x3C85F7CE;
constexpr char kReady = 0;

std::string sized(const std::string& bytes) { return encoded(uint64_t{bytes.size()}) + bytes; }

StreamSocket connect(const std::string& address, Seconds timeout) {
  const std::string peer = fmt::format("torchrun's store at {}", address);
  for (const Deadline deadline(timeout); !deadline.expired();) {
    if (auto connection = connect_to_any(address, Seconds(2))) return {std::move(connection->socket), peer};
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  fail(ErrorCode::timeout, "{} has not answered in {:g} s (WEFT_TIMEOUT)", peer, timeout.count());
}

// The key holds no count of restarts, which differs between nodes. A later start overwrites the record.
class TorchStore final : public Noticeboard {
 public:
  TorchStore(const std::string& address, const std::string& run, Seconds timeout)
      : socket_(connect(address, timeout)) {
    static std::atomic<int> starts = 0;
    key_ = sized(fmt::format("/weft/{}/{}", run, ++starts));
    socket_.write(encoded(Query::validate) + encoded(kMagic), timeout);
  }

  void post(const std::string& record, Seconds timeout) override {
    socket_.write(encoded(Query::set) + key_ + sized(record), timeout);
  }

  std::string read(Seconds timeout) override {
    socket_.write(encoded(Query::check) + encoded(uint64_t{1}) + key_, timeout);
    if (socket_.read(1, timeout).front() != kReady) return {};
    socket_.write(encoded(Query::get) + key_, timeout);
    if (decoded<uint64_t>(socket_.read(sizeof(uint64_t), timeout)) != sizeof(Record))
      fail(ErrorCode::system, "MASTER_PORT is not the port of torchrun's store");
    return socket_.read(sizeof(Record), timeout);
  }

 private:
  StreamSocket socket_;
  std::string key_;
};

}  // namespace

std::unique_ptr<Bootstrap> torch_store_bootstrap(const std::string& address, const std::string& run, int rank,
                                                 int size, Seconds timeout) {
  return rendezvous(std::make_unique<TorchStore>(address, run, timeout), rank, size);
}

}  // namespace weft
