// The stages that the patterns are made of.
#pragma once

#include "collectives/patterns/route.h"
#include "collectives/schedule/step_writer.h"

namespace weft {

enum class Pacing {
  // A message is awaited in the turn in which it is sent, a few pieces later.
  in_step,
  // It is awaited Schedule::delay slices later, and other exchanges run meanwhile. An exchange then has one
  // piece. All the exchanges that share a link are paced alike, which keeps its messages in order.
  delayed,
  // As in_step, and the call is a single slice.
  whole_call,
};

struct Turn {
  int exchange;
  size_t slice;
  size_t piece;
};

// A sequence of exchanges. In each, a rank sends, and then takes what the others have sent.
struct Stage {
  using Half = void (*)(const Seat&, const Turn&, StepWriter&);

  Pacing pacing = Pacing::in_step;
  int (*exchanges)(const Route&) = [](const Route&) { return 1; };
  size_t (*pieces)(const Seat&, int exchange) = [](const Seat&, int) { return size_t{1}; };
  Half send = nullptr;
  Half receive = nullptr;
};

// lanes.cc: inside a group, for all-reduce, reduce and broadcast.
extern const Stage kFoldLanes;     // each lane's carrier folds it
extern const Stage kDealLanes;     // the root gives each carrier its lane
extern const Stage kHandOutLanes;  // the carriers give the result to those who need it

// Along a rail, for the same.
extern const Stage kOneShot;  // all_pairs.cc
extern const Stage kDirect;
extern const Stage kButterfly;      // butterfly.cc
extern const Stage kRing;           // ring.cc
extern const Stage kTreeUpAndDown;  // trees.cc
extern const Stage kTreeOneWay;
extern const Stage kPipeline;

// parts.cc: the collectives with a part for each rank.
extern const Stage kFoldParts;  // reduce-scatter, inside and between groups
extern const Stage kScatterSums;
extern const Stage kSpreadParts;  // all-gather, between and inside groups
extern const Stage kHandOutParts;
extern const Stage kMoveParts;  // gather, scatter and all-to-all

// dissemination.cc: in logarithmic time, for any number of ranks.
extern const Stage kSpreadByDoubling;
extern const Stage kScatterByHalving;

}  // namespace weft
