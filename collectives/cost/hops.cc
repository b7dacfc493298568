#include "collectives/cost/hops.h"

#include <bit>
#include <cmath>

#include "collectives/patterns/route.h"

namespace weft {
namespace {

class HopLister {
 public:
  HopLister(const Route& route, HopSink& sink)
      : route_(route),
        schedule_(route.schedule),
        sink_(sink),
        groups_(route.groups.groups()),
        others_(groups_ - 1),
        members_(route.groups.sizes().max),
        ranks_(route.groups.ranks()),
        slice_(static_cast<double>(route.count) / static_cast<double>(schedule_.slices)) {
    // A short call does not fill every lane and share.
    lanes_ = std::min<double>(schedule_.lanes, pieces(slice_, schedule_.lane_count()));
    lane_ = slice_ / lanes_;
    shares_ = std::min<double>(schedule_.shares, pieces(lane_, schedule_.share));
  }

  void list() {
    if (has_part_per_rank(route_.kind)) return list_parts();
    const bool broadcasts = route_.kind == CollectiveKind::broadcast;
    const double busy = lanes_ < members_ ? lanes_ : lanes_ - 1;  // messages of a rank that carries no lane
    const double all = lanes_ * (ranks_ - groups_);
    if (broadcasts) {
      inside(lane_, false, lanes_ - 1, 1, lanes_ - 1);
    } else {
      inside(lane_, route_.leaves_are_wide(), lanes_ > 1 ? busy : 0, members_ - 1, all);
    }
    list_crossing();
    if (route_.kind == CollectiveKind::reduce) {
      inside(lane_, false, 0, lanes_ - 1, lanes_ - 1);
    } else {
      inside(lane_, route_.widens, members_ - 1, lanes_ > 1 ? busy : 0, all - (broadcasts ? lanes_ - 1 : 0));
    }
  }

 private:
  static double pieces(double count, size_t piece) {
    return piece == 0 ? 1 : std::max(1.0, std::ceil(count / static_cast<double>(piece)));
  }
  double bytes(double count, bool wide) const { return count * static_cast<double>(route_.width(wide)); }

  void inside(double count, bool wide, double sends, double receives, double messages) {
    if (messages <= 0) return;
    const double cut = pieces(count, schedule_.local_piece);
    sink_.add({bytes(count / cut, wide), sends * cut, receives * cut, messages * cut, true});
  }

  // `hop` counts whole ranges on one rail.
  void between(double count, bool wide, Hop hop) {
    const double cut = pieces(count, schedule_.cross_piece);
    hop.bytes = bytes(count / cut, wide);
    if (schedule_.wire != Wire::plain) {
      const size_t block = Operand{.wire = schedule_.wire}.bytes(Int8Block::kValues, route_.type);
      hop.bytes = count / cut * static_cast<double>(block) / Int8Block::kValues;
    }
    hop.sends *= cut;
    hop.receives *= cut;
    hop.messages *= cut * lanes_;
    sink_.add(hop);
  }

  void list_crossing() {
    const bool to_all = route_.kind == CollectiveKind::all_reduce;
    const double share = lane_ / shares_;
    switch (schedule_.pattern) {
      case Pattern::one_shot:
        return between(lane_, route_.crosses_wide(),
                       {.sends = to_all ? others_ : 0,
                        .receives = others_,
                        .messages = others_ * (to_all ? groups_ : 1),
                        .at_root = !to_all});
      case Pattern::all_pairs: {
        const double most = std::min(shares_, others_);
        between(share, route_.crosses_wide(),
                {.sends = most, .receives = others_, .messages = shares_ * others_});
        return between(share, route_.widens,
                       {.sends = to_all ? others_ : 0,
                        .receives = most,
                        .messages = to_all ? shares_ * others_ : most,
                        .at_root = !to_all});
      }
      case Pattern::ring:
        for (const bool wide : {schedule_.wide, false}) {
          between(share, wide,
                  {.sends = 1,
                   .receives = 1,
                   .messages = shares_ * others_,
                   .distance = 1,
                   .repeats = std::min(shares_, others_),
                   .in_series = others_});
        }
        return;
      case Pattern::doubling:
      case Pattern::halving: return list_butterfly();
      case Pattern::tree: return list_tree();
      case Pattern::binary_tree:
      case Pattern::chain: return list_pipeline();
    }
  }

  void list_butterfly() {
    const int paired = static_cast<int>(std::bit_floor(static_cast<unsigned>(groups_)));
    const double extras = groups_ - paired;
    const bool halves = schedule_.pattern == Pattern::halving;
    const auto meet = [&](int distance, bool wide) {
      const double part = halves ? std::min(2.0 * distance, shares_) : 1;
      between(lane_ / part, wide,
              {.sends = 1,
               .receives = 1,
               .messages = halves ? paired * part / (2 * distance) : paired,
               .distance = distance,
               .aligned = true});
    };
    if (extras > 0) between(lane_, schedule_.wide, {.receives = 1, .messages = extras, .distance = paired});
    for (int distance = 1; distance < paired; distance *= 2) meet(distance, schedule_.wide);
    for (int distance = paired / 2; halves && distance > 0; distance /= 2) meet(distance, false);
    if (extras > 0) between(lane_, false, {.sends = 1, .messages = extras, .distance = paired});
  }

  void list_tree() {
    for (int width = 1; width < groups_; width *= 4) {
      const int nodes = (groups_ + width - 1) / width;
      const int parents = (nodes + 3) / 4;
      const int children = std::min(nodes - 1, 3);
      Hop hop{.messages = static_cast<double>(nodes - parents),
              .distance = 2 * width,
              .aligned = true,
              .children = children};
      if (route_.kind != CollectiveKind::broadcast) {
        hop.receives = children;
        between(lane_, schedule_.wide, hop);
      }
      if (route_.kind != CollectiveKind::reduce) {
        hop.receives = 0;
        hop.sends = children;
        between(lane_, false, hop);
      }
    }
  }

  void list_pipeline() {
    const bool chain = schedule_.pattern == Pattern::chain;
    const double children = chain ? 1 : std::min(2.0, others_);
    const double depth =
        chain ? others_ : static_cast<double>(std::bit_width(static_cast<unsigned>(groups_)) - 1);
    const double parents = depth > 1 ? 1 : 0;
    const bool down = route_.kind == CollectiveKind::broadcast;
    between(lane_, schedule_.wide,
            {.sends = down ? children : parents,
             .receives = down ? parents : children,
             .messages = others_,
             .distance = chain ? 1 : (groups_ + 3) / 4,
             .in_series = depth});
  }

  void list_parts() {
    const CollectiveKind kind = route_.kind;
    if (schedule_.pattern != Pattern::all_pairs) {
      for (int distance = 1; distance < groups_; distance *= 2) {
        between(slice_ * std::min(distance, groups_ - distance), schedule_.wide,
                {.sends = 1, .receives = 1, .messages = ranks_, .distance = distance});
      }
      return;
    }
    if (has_root(kind)) {
      const double sends = kind == CollectiveKind::scatter ? others_ : 0;
      return between(slice_, false,
                     {.sends = sends, .receives = others_ - sends, .messages = others_, .at_root = true});
    }
    const int fewest = route_.groups.sizes().min;
    const int own_turns = (members_ + fewest - 1) / fewest;
    const double clients = route_.turns(fewest) - own_turns;
    const double local = ranks_ - ranks_ / members_;
    const double all_local = ranks_ * (ranks_ - groups_);
    const bool scatters = kind == CollectiveKind::reduce_scatter;
    if (scatters) inside(slice_, route_.leaves_are_wide(), local, local, all_local);
    between(slice_, route_.crosses_wide(),
            {.sends = scatters ? clients : others_,
             .receives = scatters ? others_ : clients,
             .messages = ranks_ * others_});
    if (!scatters) inside(slice_, false, local, local, all_local);
  }

  const Route& route_;
  const Schedule& schedule_;
  HopSink& sink_;
  int groups_;
  double others_;
  int members_;
  double ranks_;
  double slice_;  // elements, as are the next
  double lane_ = 0;
  double lanes_ = 1;  // that hold data, as do the next
  double shares_ = 1;
};

}  // namespace

void list_hops(const Schedule& schedule, const Collective& collective, const Grouping& groups,
               HopSink& sink) {
  const Route route(schedule, collective, groups);
  HopLister(route, sink).list();
}

}  // namespace weft
