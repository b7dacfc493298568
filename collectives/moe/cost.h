// What an expert layer's calls move and how long they take, if every token picks its experts at random.
#pragma once

#include "collectives/job_model.h"
#include "collectives/moe/layout.h"

namespace weft::moe {

struct Layer {
  int tokens;  // of each rank
  int hidden;
  int top_k;
  int experts;
  DataType type;
  Layout layout;
  bool casts;
  bool has_capacity;
};

// Of one rank, on average.
struct Cost {
  double memory_bytes = 0;  // the least: each input read once, and each output written once
  double domain_bytes = 0;  // that it gets from the others of its host or NVLink domain
  double network_bytes = 0;
  double us = 0;
};

struct LayerCost {
  double rows;
  Cost route;
  Cost dispatch;
  Cost combine;
};

LayerCost predict(const JobModel& job, const Layer& layer);

}  // namespace weft::moe
