// A head is what sits on the encoder and turns its output into a loss. It declares its own parameters, the rows that it
// reads and its losses, so the training step and the metrics serve any head without knowing which one it is.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/arena.h"
#include "model/device_batch.h"
#include "model/model_spec.h"

namespace bert {

class ParameterStore;
class ParameterTable;

// The last layer computes only the rows that a head reads. There are two kinds of them.
enum class HeadRows {
  sentence,  // the first token of each sequence
  masked,    // the positions that each sample lists as masked. A head that reads every token has them all listed
};

// A loss is a mean over the whole global batch: its sum, divided by the number of these.
enum class LossDenominator { sequences, masked_tokens };

struct LossSpec {
  std::string name;  // "mlm" gives the metrics mlm_loss and mlm_accuracy
  HeadRows rows;
  LossDenominator denominator;
};

// What the device adds up for one loss.
struct LossSum {
  LossSum& operator+=(const LossSum& more) {
    loss += more.loss;
    correct += more.correct;
    return *this;
  }

  double loss = 0;
  double correct = 0;  // rows whose label had the highest score
};
// One for each of the head's losses, in its order.
using LossSums = std::vector<LossSum>;

// The layers behind one loss, with the memory that they write to.
class HeadLayers {
 public:
  virtual ~HeadLayers() = default;
  // Comes before each forward pass, for layers whose loss needs more on the device than the batch's own labels.
  virtual void upload_targets(Backend& /*backend*/, const PackedBatch& /*batch*/) const {}
  // `kept` [K, H] is the last layer's output, or [N, H] if the head reads all rows. The ops end in the loss, or with
  // ForwardOptions::predicts in a Linear that gives the scores. `gradient_scale` is each row's weight in the gradient,
  // and `sum` [1, 2] is a LossSum.
  virtual void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                          const ForwardOptions& options, float gradient_scale, const Tensor& sum) const = 0;
};

// What a head's layers are built from.
struct HeadRoom {
  const ParameterStore& parameters;
  const DeviceBatch& buffers;  // with room for the largest micro-batch
  int64_t max_logit_bytes;     // see ModelOptions
};

class Head {
 public:
  virtual ~Head() = default;

  // Adds its tensors to the table, after the encoder's.
  virtual void declare_parameters(const ModelSpec& spec, ParameterTable& table) const = 0;
  // Training minimises their sum. The first is the main one, whose denominator sets the range of fp16's loss scale.
  virtual std::vector<LossSpec> losses() const = 0;
  // One for each loss, or null for a loss that this family lacks.
  virtual std::vector<std::unique_ptr<HeadLayers>> make_layers(Arena& arena, const HeadRoom& room) const = 0;
  // Whether the last layer must keep every token's row, whichever rows the losses have.
  virtual bool reads_all_rows(const ModelSpec& /*spec*/) const { return false; }
  // The width of what it predicts.
  virtual int64_t scores_per_row(const ModelSpec& spec) const = 0;
  // Of its matrix products in the forward pass. Only a head that is large enough to matter counts them.
  virtual double multiplies_per_masked_token(const ModelSpec& /*spec*/) const { return 0; }

  // The end of Hugging Face's class name, such as ForPreTraining.
  virtual std::string class_suffix(const ModelSpec& spec) const = 0;
  // The names of its classes, if it has any of the user's. Stored weights fit only if they have the same ones.
  virtual std::vector<std::string> labels() const { return {}; }
  // Hugging Face's name for what the scores mean, if its class serves several kinds.
  virtual std::string problem_type() const { return ""; }
  // Whether a stored tensor of this name can only be this head's, so that it must not be left out in silence.
  virtual bool claims_tensor(const ModelSpec& /*spec*/, const std::string& /*name*/) const { return false; }
};

}  // namespace bert
