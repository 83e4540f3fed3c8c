// Package jobspec declares every setting of a training job, once.
//
// A setting is a field of [Job]. Its tags and its comment give the flag, the key of a job file, the default, the check,
// the OpenAPI entry and the row in the manual. [Setting] lists the tags. Run go generate after changing one.
package jobspec

import (
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/model"
)

//go:generate go run ./gen

// A Job declares what to train. It is the flags of gyre train, a YAML or JSON file, and this struct alike. Only the
// training data and, for a table, Label are needed.
//
// A field at its zero value is not given, unless Given lists its key. It then takes its default or, on a resume, the
// value that the run had.
type Job struct {
	// # Data

	// TrainPath is the data to train on: a CSV, Parquet or JSON file, a folder, a glob or a bucket's URL.
	// See data.md
	TrainPath string `json:"train_path,omitempty" flag:"-" resume:"own" path:"worker"`
	// ValidationPath is the `data` to validate on. As a flag it may also be the fraction of the rows to hold out.
	ValidationPath string `json:"validation_path,omitempty" flag:"validation" path:"worker"`
	// ValidationFraction is the share of the training rows to hold out for validation.
	ValidationFraction float64 `json:"validation_fraction,omitempty" flag:"-" range:"[0,1)" resume:"fixed"`

	// SplitTime is the `column` of times by which rows are held out: the latest ones, and never an earlier row.
	// See evaluation.md#splits
	SplitTime string `json:"split_time,omitempty" resume:"fixed"`
	// SplitBy is the `column` of groups, such as users, whose rows are all held out or all trained on.
	// See evaluation.md#splits
	SplitBy string `json:"split_by,omitempty" resume:"fixed"`
	// Folds is the `number` of folds to cross-validate on, before training on all rows.
	// See evaluation.md#cross-validation
	Folds int `json:"folds,omitempty" range:"[2,100]" resume:"fixed"`

	// TrainRows and ValidationRows take the paths' place with rows from [data.Slice], [data.Iterate] or [data.Bytes],
	// which reach the workers through a temporary file.
	TrainRows, ValidationRows data.Source `json:"-"`

	// Label is the `column` to predict. Give it again for each further label, or in a file as a list.
	// See labels.md
	Label string `json:"label,omitempty" resume:"fixed"`
	// MoreLabels lists the labels after the first, for a network that predicts several.
	// See labels.md#several-labels
	MoreLabels []string `json:"more_labels,omitempty" flag:"-" resume:"fixed"`
	// ItemColumns lists the `columns` that describe the label's item, for the second of two towers.
	// See retrieval.md
	ItemColumns []string `json:"item_columns,omitempty" resume:"fixed" trainer:"networks" inherit:"yes"`
	// Exclude lists the `columns` that are not features.
	Exclude []string `json:"exclude,omitempty" resume:"fixed"`
	// Task is what the label is for.
	// Default: inferred from the label
	Task string `json:"task,omitempty" choices:"classify regress" resume:"fixed"`
	// Categorical lists `columns` that are categories, whatever they look like.
	// See preprocessing.md
	Categorical []string `json:"categorical,omitempty" resume:"fixed"`
	// Numeric lists `columns` that are numbers, though they look like ids.
	// See preprocessing.md#ids
	Numeric []string `json:"numeric,omitempty" resume:"fixed"`
	// MaxCategories is the most `values` of a category that are told apart.
	// Default: all; 100 for a network with no embeddings, such as mlp
	MaxCategories int `json:"max_categories,omitempty" range:"[1,)" resume:"fixed" inherit:"yes"`
	// MinCount is the fewest training `rows` that give an id its own embedding. Rarer ids share one with unseen ids.
	// Default: 3
	// See preprocessing.md#ids
	MinCount int `json:"min_count,omitempty" range:"[1,)" resume:"fixed" trainer:"networks" inherit:"yes"`
	// EmbeddingMemory is the budget for all embedding tables, a `size` such as 2GiB. Ids that do not fit are hashed.
	// Default: 1GiB
	// See preprocessing.md#ids
	EmbeddingMemory string `json:"embedding_memory,omitempty" resume:"fixed" trainer:"networks" inherit:"yes"`
	// Normalize is how numbers are scaled.
	// Default: standard; robust for tabular
	Normalize string `json:"normalize,omitempty" default:"standard" choices:"standard robust minmax none" resume:"fixed" trainer:"networks" inherit:"yes"`
	// Transforms names Go functions that map or filter rows, in a program that registers them.
	// See preprocessing.md#your-own-map-and-filter
	Transforms []string `json:"transforms,omitempty" flag:"-" resume:"fixed" inherit:"yes"`
	// Shuffle gives each epoch a fresh order. False keeps the files' order.
	Shuffle *bool `json:"shuffle,omitempty" default:"true" resume:"fixed" trainer:"networks"`
	// Memory is each worker's budget for data, a `size` such as 256MiB. Rows that do not fit are streamed.
	// Default: what is free
	// See streaming.md#memory
	Memory string `json:"memory,omitempty" resume:"own"`

	// # Reading files

	// Format is the files' format.
	// Default: by content
	Format string `json:"format,omitempty" choices:"csv json parquet" resume:"own"`
	// Delimiter is the `mark` between a CSV file's fields, or tab.
	// Default: by content
	Delimiter string `json:"delimiter,omitempty"`
	// Decimal is the decimal `mark`, if numbers such as 1,234 leave it open.
	Decimal string `json:"decimal,omitempty" choices:"point comma"`
	// DateOrder is the `order` of day, month and year, if dates such as 01/02/2024 leave it open.
	DateOrder string `json:"date_order,omitempty" choices:"dmy mdy ymd"`
	// Quote is how CSV writes a quote inside quotes. With none, quotes are plain text.
	// Default: by content
	Quote string `json:"quote,omitempty" choices:"double backslash none"`
	// Encoding is the `name` of the text files' encoding, such as windows-1252 or shift_jis.
	// Default: UTF-8, or what a byte order mark says
	Encoding string `json:"encoding,omitempty"`
	// NoHeader reads a CSV file's first line as a row. The columns are then column_1, column_2 and so on.
	NoHeader bool `json:"no_header,omitempty"`
	// Missing lists further `markers` of a missing value, such as -999.
	Missing []string `json:"missing,omitempty" resume:"fixed"`
	// SkipBadRows is the most bad `rows` to skip and report.
	// See data.md#bad-rows
	SkipBadRows int `json:"skip_bad_rows,omitempty"`

	// # Images, text and graphs

	// Input is the kind of data.
	// Default: what the model is for
	Input string `json:"input,omitempty" choices:"table images text graph" resume:"fixed"`
	// ImageColumn is Parquet's `column` of images.
	// Default: its only binary one
	// See images.md#data
	ImageColumn string `json:"image_column,omitempty" resume:"fixed" input:"images"`
	// ImageSize is the `size` that images are resized to, such as 32 or 32x48.
	// Default: theirs, up to 64
	ImageSize string `json:"image_size,omitempty" resume:"fixed" input:"images"`
	// Crop pads training images by `N` pixels, and crops them at random.
	Crop int `json:"crop,omitempty" input:"images"`
	// Flip mirrors half of the training images.
	Flip bool `json:"flip,omitempty" input:"images"`
	// Tokenizer is a Hugging Face tokenizer.json `file`, or a folder with that or with vocab.json and merges.txt.
	// Default: a token for each byte
	// See language.md#data
	Tokenizer string `json:"tokenizer,omitempty" input:"text" path:"worker" inherit:"yes"`
	// TextColumn is a table's `column` of text or tokens.
	// Default: input_ids or text
	TextColumn string `json:"text_column,omitempty" resume:"fixed" input:"text"`
	// PairColumn is a table's second `column` of text, for an encoder that takes pairs.
	// See finetuning.md#encoders
	PairColumn string `json:"pair_column,omitempty" resume:"fixed" input:"text"`
	// ChatTemplate is a Jinja `file` that turns a conversation into text, or none.
	// Default: the tokenizer's
	ChatTemplate string `json:"chat_template,omitempty" input:"text" path:"worker" inherit:"yes"`
	// MaxLength is the most `tokens` in a row.
	// Default: the model's context; for a published model but GPT-2, up to 1,024
	MaxLength int `json:"max_length,omitempty" range:"[1,1048576]" resume:"fixed" input:"text" inherit:"yes"`
	// Edges is the `table` of edges, for a graph whose nodes are the training data.
	// See graphs.md
	Edges string `json:"edges,omitempty" input:"graph" path:"worker"`
	// NodeID is the nodes' `column` of ids.
	// Default: one named like id
	NodeID string `json:"node_id,omitempty" resume:"fixed" input:"graph"`
	// Neighbours is the `number` of neighbours to sample for each node.
	// Default: 10
	Neighbours int `json:"neighbours,omitempty" range:"[1,)" resume:"fixed" input:"graph"`
	// Directed follows an edge only from its source to its target.
	Directed bool `json:"directed,omitempty" resume:"fixed" input:"graph"`

	// # The model

	// Model is a network's `architecture`, such as mlp:256,256 or resnet:20, or trees for gradient boosting.
	// Default: tabular
	// See models.md#built-in-networks
	Model string `json:"model,omitempty" resume:"fixed"`
	// Layers lists a network's layers, in place of a model.
	// See models.md#a-list-of-layers
	Layers []model.LayerSpec `json:"layers,omitempty" flag:"-" resume:"fixed" trainer:"networks"`
	// Activation is the function after each hidden layer.
	// Default: the architecture's own, which is relu for most
	Activation string `json:"activation,omitempty" choices:"relu gelu gelu_tanh tanh" resume:"fixed" trainer:"networks"`
	// Dropout is the dropout `probability` after each hidden layer.
	// Default: 0; 0.15 for tabular, unless it has very many rows and ids
	Dropout float64 `json:"dropout,omitempty" resume:"fixed" trainer:"networks"`
	// Weights is where the first weights come from: hf://OWNER/NAME, such a model's `folder`, a safetensors file or a run.
	// See checkpoints.md#starting-from-weights
	Weights string `json:"weights,omitempty" resume:"fixed" trainer:"networks" path:"other"`
	// Reset lists the `layers` that start afresh, and not from those weights.
	Reset []string `json:"reset,omitempty" resume:"fixed" trainer:"networks"`
	// Freeze lists the `layers` that are not trained, such as conv1,layer1, or globs of their names.
	Freeze []string `json:"freeze,omitempty" resume:"fixed" trainer:"networks"`
	// LoRA is the `rank` of low-rank adapters to train, in place of the weights.
	// See finetuning.md#lora
	LoRA int `json:"lora,omitempty" range:"[1,1024]" resume:"fixed" trainer:"networks"`
	// LoRAAlpha is the `number` that, divided by the rank, scales an adapter's result.
	// Default: twice the rank
	LoRAAlpha float64 `json:"lora_alpha,omitempty" range:"(0,)" resume:"fixed" trainer:"networks"`
	// LoRADropout is the dropout `probability` of an adapter's input.
	LoRADropout float64 `json:"lora_dropout,omitempty" range:"[0,1)" trainer:"networks"`
	// LoRATargets lists the linear `layers` that get adapters, by the ends of their names, such as q_proj,v_proj.
	// Default: all but the head
	LoRATargets []string `json:"lora_targets,omitempty" resume:"fixed" trainer:"networks"`
	// Quantize is the `format` of the frozen weights under LoRA: bf16, or 8 or 4 bits.
	// Default: as they were published
	Quantize string `json:"quantize,omitempty" choices:"bf16 8 4" resume:"fixed" trainer:"networks"`
	// Base is the `model` that the adapters are for: a folder or an hf:// URL.
	// Default: the weights or, if those are an adapter, its own
	Base string `json:"base,omitempty" trainer:"networks" path:"worker"`

	// # Training

	// Epochs is the `number` of passes over the data, or of boosting rounds.
	// Default: chosen from held-out rows
	// See defaults.md#how-long-to-train
	Epochs int `json:"epochs,omitempty" alias:"num_boost_round n_estimators" range:"[1,1073741824]"`
	// Patience stops the run after `N` epochs without a better score: on the validation data, or else the training loss.
	// Default: never, if the epochs are given
	Patience int `json:"patience,omitempty" alias:"early_stopping_rounds" range:"[0,1073741824]"`
	// BatchSize is the number of `rows` in a batch, over all workers.
	// Default: 32; for tabular, dcn, and linear with embeddings, by the number of rows
	BatchSize int `json:"batch_size,omitempty" flag:"batch" range:"[1,16777216]" resume:"fixed" trainer:"networks"`
	// Accumulate is the number of `batches` whose gradients make one step.
	Accumulate int `json:"accumulate,omitempty" default:"1" range:"[1,)" resume:"fixed" trainer:"networks"`
	// Optimizer is the algorithm that updates the weights.
	// Default: adam; adamw for tabular
	Optimizer string `json:"optimizer,omitempty" default:"adam" choices:"adam adamw sgd" resume:"fixed" trainer:"networks"`
	// LearningRate is the learning `rate`, before the schedule scales it.
	// Default: 0.001; 0.003 for tabular; 0.01 for sgd or linear; for trees, by the data
	LearningRate float64 `json:"learning_rate,omitempty" flag:"lr" alias:"eta" range:"(0,)"`
	// Momentum is SGD's momentum.
	Momentum float64 `json:"momentum,omitempty" trainer:"networks"`
	// Beta1 is Adam's `decay` of its mean of the gradients.
	// Default: 0.9
	Beta1 float64 `json:"beta1,omitempty" range:"[0,1)" trainer:"networks"`
	// Beta2 is Adam's `decay` of its mean of the squared gradients.
	// Default: 0.999
	Beta2 float64 `json:"beta2,omitempty" range:"[0,1)" trainer:"networks"`
	// WeightDecay is the `strength` of weight decay.
	// Default: 0; for tabular with adamw, up to 1
	WeightDecay float64 `json:"weight_decay,omitempty" trainer:"networks"`
	// ClipNorm is the largest `norm` of the gradient.
	// Default: no clipping
	ClipNorm float64 `json:"clip_norm,omitempty" flag:"clip" trainer:"networks"`
	// Schedule is how the learning rate changes after the warm-up.
	// Default: constant; restarts for tabular
	// See models.md#schedules
	Schedule string `json:"schedule,omitempty" default:"constant" choices:"constant cosine linear step restarts" trainer:"networks"`
	// ScheduleFloor is the `fraction` of the learning rate that is left when a cosine or linear schedule ends.
	ScheduleFloor float64 `json:"schedule_floor,omitempty" range:"[0,1]" trainer:"networks"`
	// WarmupSteps is the number of `steps` over which the learning rate climbs.
	WarmupSteps int `json:"warmup_steps,omitempty" flag:"warmup" range:"[0,1073741824]" trainer:"networks"`
	// Loss is the `loss` of numeric labels: squared_error, poisson or quantile, or each one's as in visits=poisson.
	// Default: squared_error
	// See labels.md#counts-and-quantiles
	Loss string `json:"loss,omitempty" resume:"fixed" trainer:"networks"`
	// Quantiles lists the `quantiles` that the quantile loss predicts.
	// Default: 0.1,0.5,0.9
	// See labels.md#counts-and-quantiles
	Quantiles []float64 `json:"quantiles,omitempty" resume:"fixed" trainer:"networks"`
	// SampleWeight is the `column` of each training row's weight.
	// See labels.md#sample-weights
	SampleWeight string `json:"sample_weight,omitempty" resume:"fixed"`
	// ClassWeights is a `list` of classes' weights in the loss: spam=5,ham=1, or in a file {spam: 5}.
	// Default: 1 each
	ClassWeights map[string]float64 `json:"class_weights,omitempty" resume:"fixed"`
	// LabelSmoothing is the `share` of each target that is spread over all classes.
	LabelSmoothing float64 `json:"label_smoothing,omitempty" range:"[0,1]" resume:"fixed" trainer:"networks"`
	// Metrics lists further `metrics` to validate with, such as auc, pr_auc, f1, log_loss, mae, r2 or top_5.
	// See evaluation.md#metrics
	Metrics []string `json:"metrics,omitempty"`
	// Monitor is the `metric` that chooses the best checkpoint and stops the run.
	// Default: loss, or recall_10
	// See evaluation.md#metrics
	Monitor string `json:"monitor,omitempty" resume:"fixed"`
	// Seed is the seed of the weights, the order, the holdout and dropout.
	Seed uint64 `json:"seed,omitempty" resume:"fixed"`
	// Precision is the `format` of the operands of matrix products. Only a GPU has tf32 and fp16.
	// See models.md#precision
	Precision string `json:"precision,omitempty" default:"float32" choices:"float32 bf16 tf32 fp16" trainer:"networks"`

	// # Trees

	// MaxDepth is a tree's most `levels` of splits.
	// Default: 6; 5 for a small table if the epochs are not given
	// See trees.md#parameters
	MaxDepth int `json:"max_depth,omitempty" range:"[1,20]" trainer:"trees"`
	// MinChildWeight is the least `sum` of Hessians in a leaf.
	// Default: 0.1; 1 if the epochs are given
	MinChildWeight float64 `json:"min_child_weight,omitempty" default:"1" range:"[0,)" trainer:"trees"`
	// Gamma is the least `gain` that a split must bring.
	Gamma float64 `json:"gamma,omitempty" alias:"min_split_loss" default:"0" range:"[0,)" trainer:"trees"`
	// RegLambda is the L2 `penalty` on the leaves.
	RegLambda float64 `json:"reg_lambda,omitempty" alias:"lambda" default:"1" range:"[0,)" trainer:"trees"`
	// RegAlpha is the L1 `penalty` on the leaves.
	RegAlpha float64 `json:"reg_alpha,omitempty" alias:"alpha" default:"0" range:"[0,)" trainer:"trees"`
	// Subsample is the `share` of the rows that each tree sees.
	Subsample float64 `json:"subsample,omitempty" default:"1" range:"(0,1]" trainer:"trees"`
	// ColsampleByTree is the `share` of the columns that each tree sees.
	ColsampleByTree float64 `json:"colsample_bytree,omitempty" default:"1" range:"(0,1]" trainer:"trees"`
	// ColsampleByLevel is the `share` of a tree's columns that each level sees.
	ColsampleByLevel float64 `json:"colsample_bylevel,omitempty" default:"1" range:"(0,1]" trainer:"trees"`
	// ColsampleByNode is the `share` of a level's columns that each split sees.
	// Default: 0.4; 1 if the epochs are given
	ColsampleByNode float64 `json:"colsample_bynode,omitempty" default:"1" range:"(0,1]" trainer:"trees"`
	// MaxBin is the most `bins` that a column is divided into.
	MaxBin int `json:"max_bin,omitempty" default:"256" range:"[2,256]" resume:"fixed" trainer:"trees"`
	// MaxCatToOnehot makes a category with fewer `values` split off one at a time.
	MaxCatToOnehot int `json:"max_cat_to_onehot,omitempty" default:"4" range:"[1,2147483647]" trainer:"trees"`
	// MaxCatThreshold is the most `values` of a category to split off at once. With 0, splits use target statistics.
	MaxCatThreshold int `json:"max_cat_threshold,omitempty" default:"0" range:"[0,2147483647]" trainer:"trees"`
	// RandomCuts is the number of random `thresholds` that a split tries for a column, or 0 for all.
	// Default: by the rows; 0 if the epochs are given
	RandomCuts int `json:"random_cuts,omitempty" range:"[0,256]" trainer:"trees"`

	// # Workers

	// NumWorkers is the `number` of worker processes, up to 1,024. MIN:MAX shrinks and grows with a cluster.
	// Default: 1
	// See clusters.md#placement
	NumWorkers int `json:"num_workers,omitempty" flag:"workers" range:"[1,1024]" resume:"own"`
	// MinWorkers is the fewest workers that the job may shrink to.
	MinWorkers int `json:"min_workers,omitempty" flag:"-" range:"[1,)" resume:"own"`
	// Threads is the `number` of threads of each worker.
	// Default: the CPUs of its resources; else a share of the cores, or 1 on a cluster
	Threads int `json:"threads,omitempty" resume:"own"`
	// UseGPU gives each worker a GPU to train on.
	// See gpus.md
	UseGPU bool `json:"use_gpu,omitempty" flag:"gpu" resume:"own" trainer:"networks"`
	// GPUsPerWorker gives each worker this `share` of a GPU, such as 0.5.
	GPUsPerWorker float64 `json:"gpus_per_worker,omitempty" resume:"own" trainer:"networks"`
	// Transport is how workers exchange gradients. With auto, those on one host use shared memory, and others TCP.
	// Default: auto
	Transport string `json:"transport,omitempty" choices:"auto tcp grpc" resume:"own"`
	// Plaintext leaves what workers send each other unencrypted, for a network that you trust.
	// See collectives.md#encryption
	Plaintext bool `json:"plaintext,omitempty" resume:"own"`
	// GradientCompression sends gradients between workers as 16-bit values, which halves the bytes.
	// See command.md#gradient-compression
	GradientCompression string `json:"gradient_compression,omitempty" default:"none" choices:"none bf16 fp16" trainer:"networks"`
	// MaxRestarts is the most `times` that lost workers are replaced between two checkpoints.
	// Default: 5
	MaxRestarts int `json:"max_restarts,omitempty" resume:"own"`
	// StepTimeout is the most `seconds` that a worker waits for another.
	// Default: 600
	StepTimeout float64 `json:"step_timeout,omitempty" range:"[0,100000000]" resume:"own"`

	// # Parallelism

	// Zero is the ZeRO `stage`: 1 shards the optimizer's state, 2 the gradients too, and 3 the weights too, as FSDP
	// does.
	// See layouts.md
	Zero int `json:"zero,omitempty" resume:"noted" trainer:"networks"`
	// ShardEmbeddings divides the rows of each large embedding table among the workers.
	// See layouts.md
	ShardEmbeddings bool `json:"shard_embeddings,omitempty" resume:"noted" trainer:"networks"`
	// Offload keeps the weights and the optimizer's state in the host's memory, and off the GPU.
	Offload bool `json:"offload,omitempty" resume:"noted" trainer:"networks"`
	// TensorParallel is the number of `workers` that share each linear and attention layer.
	TensorParallel int `json:"tensor_parallel,omitempty" resume:"noted" trainer:"networks"`
	// SequenceParallel has those workers share the positions of a sequence too.
	SequenceParallel bool `json:"sequence_parallel,omitempty" resume:"noted" trainer:"networks"`
	// PipelineParallel is the number of `stages` that the layers are divided into.
	PipelineParallel int `json:"pipeline_parallel,omitempty" resume:"noted" trainer:"networks"`
	// MicroBatches is the number of `passes` that a replica's rows of a batch are divided into.
	// Default: 1; in a pipeline, up to 4 for each stage; for dcn on CPUs, one for each 128 of a worker's rows
	MicroBatches int `json:"micro_batches,omitempty" resume:"noted" trainer:"networks"`
	// ActivationCheckpointing recomputes activations in the backward pass, instead of keeping them.
	ActivationCheckpointing bool `json:"activation_checkpointing,omitempty" resume:"noted" trainer:"networks"`
	// SyncEvery turns on local SGD, which averages the weights after this `interval`: 50 for steps, or 2epochs.
	// See strategies.md
	SyncEvery string `json:"sync_every,omitempty" resume:"noted" trainer:"networks"`
	// OuterOptimizer is how local SGD combines the workers' weights.
	// Default: average
	OuterOptimizer string `json:"outer_optimizer,omitempty" choices:"average diloco" resume:"noted" trainer:"networks"`
	// OuterLearningRate is DiLoCo's outer learning `rate`.
	// Default: 0.7
	OuterLearningRate float64 `json:"outer_learning_rate,omitempty" flag:"outer-lr" range:"(0,)" resume:"noted" trainer:"networks"`
	// OuterMomentum is DiLoCo's outer momentum.
	// Default: 0.9
	OuterMomentum float64 `json:"outer_momentum,omitempty" resume:"noted" trainer:"networks"`
	// Strategy is how gradients are combined. A parameter server suits uneven workers.
	// Default: all-reduce
	// See strategies.md#the-parameter-server
	Strategy string `json:"strategy,omitempty" choices:"all-reduce parameter-server" resume:"noted" trainer:"networks"`
	// Staleness is the number of earlier `steps` that a parameter server's step may begin without.
	// Default: 4 for each further worker
	Staleness int `json:"staleness,omitempty" resume:"noted" trainer:"networks"`

	// # On a cluster

	// Address is the `URL` or HOST:PORT of a cluster's head, or local for this machine.
	// Default: GYRE_ADDRESS, or this machine
	// See clusters.md
	Address string `json:"address,omitempty" resume:"own"`
	// Detach returns the job's id once the cluster has accepted it, and leaves it running.
	Detach bool `json:"detach,omitempty" resume:"own"`
	// ResourcesPerWorker is a `list` of what each worker needs: CPU=4,memory=8GiB,ssd=1, or in a file {CPU: 4}.
	// Default: one CPU for each thread
	ResourcesPerWorker map[string]float64 `json:"resources_per_worker,omitempty" flag:"resources" resume:"own"`
	// Placement packs the workers on as few nodes as possible, or spreads them.
	// Default: pack
	Placement string `json:"placement,omitempty" choices:"pack spread" resume:"own"`
	// Priority is a `number` from -100 to 100. A job takes workers from jobs that have a lower one.
	// See clusters.md#priorities-and-time-limits
	Priority int `json:"priority,omitempty" range:"[-100,100]" resume:"own"`
	// TimeLimit is the `time` after which the job saves and stops, such as 2h, or in seconds. Waiting does not count.
	// Default: none
	TimeLimit float64 `json:"time_limit,omitempty" range:"[0,100000000]" resume:"own"`
	// Secrets is a `list` of the cluster's secrets that the workers get as variables, such as HF_TOKEN.
	// See secrets.md
	Secrets []string `json:"secrets,omitempty" resume:"own"`
	// TenantID is the `name` of whose job it is. The queue is fair between tenants, and checkpoints record it.
	TenantID string `json:"tenant_id,omitempty" flag:"tenant"`
	// Namespace is a `label` that groups a cluster's jobs. Checkpoints record it.
	Namespace string `json:"namespace,omitempty"`

	// # Checkpoints

	// StoragePath is the run's `folder`. One that holds another run is refused.
	// Default: a new one under runs
	StoragePath string `json:"storage_path,omitempty" flag:"out" resume:"own" path:"other"`
	// Resume goes on from the latest checkpoint in that folder.
	// See checkpoints.md#resuming
	Resume bool `json:"resume,omitempty" resume:"own"`
	// Keep is the `number` of best checkpoints to keep besides the latest.
	// Default: 2
	Keep int `json:"keep,omitempty" resume:"own"`
	// CheckpointEvery saves every `N` steps, as well as after each epoch.
	CheckpointEvery int `json:"checkpoint_every,omitempty" range:"[0,1073741824]" trainer:"networks"`

	// Given has the keys, such as "weight_decay", of the settings whose zero, false or empty value is meant. See
	// [Job.WithGiven]. It is no setting. A flag or a file needs no such list: it gives the keys that it has.
	Given []string `json:"given,omitempty"`
}
