"""Every guess that torchlint makes from a name.

The names are those of callees, functions, parameters, attributes, keys and globals. A local variable's
name is never one. What rests on a guess may carry a finding, and never a safe fix.
"""

import re
from functools import lru_cache


class Guess:
    """A name fits if `pattern` is found in it and `unless` is not."""

    def __init__(self, pattern: str, *, unless: str = "", any_case: bool = True) -> None:
        flags = re.IGNORECASE if any_case else 0

        # Compiling the whole table would be felt at each start.
        @lru_cache(maxsize=2048)
        def fits(name: str) -> bool:
            return bool(re.search(pattern, name, flags)) and not (unless and re.search(unless, name, re.I))

        self.pattern, self._fits = pattern, fits

    def fits(self, *names: str) -> bool:
        """Whether any of them does."""
        return any(map(self._fits, names))


@lru_cache(maxsize=2048)
def product_of(callee: str) -> str:
    """`grad_scaler` for `GradScaler`, `model` for `build_model`, and nothing for what is no factory."""
    if callee[:1].isupper():
        return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", callee).lower()
    verb, _, product = callee.lstrip("_").partition("_")
    return product if verb in _MAKING else callee if callee in _GIVING else ""


def member_of(collection: str) -> str:
    """`optimizer` for `optimizers` and for `optimizer_list`."""
    return re.sub("(?<!s)s$|_list$", "", collection) if re.search("(?<!s)s$|_list$", collection) else ""


_MAKING = {"build", "configure", "construct", "create", "define", "get", "init", "load", "make", "new"}
_MAKING |= {"parse", "prepare", "select", "setup"}
_GIVING = {"optimizers", "lr_schedulers"}

# What an object is

MODEL = Guess(
    r"(^|_)(model|net|network|module|encoder|decoder|generator|discriminator|backbone)(_?[A-Z0-9]|_\w+)?$"
    r"|[a-z]net$",
    any_case=False,
)
LAYER_CLASS = Guess(
    r"(Conv\w*|Linear|Dense|Block|Layer|Attention|Encoder|Decoder|Net|Network|Cell|Head|MLP|Bottleneck"
    r"|Embed(ding)?|Expert|Mlp|Mamba|Transformer|Sequential|(Layer|Batch|RMS|Group|Graph)Norm)(\d\w*)?$"
    r"|Model\w*\.from_pretrained$|^torchvision\.models\.[a-z]\w+$",
    any_case=False,
)
HOLDS_LAYERS = Guess(r"\.\w*(Conv|Sequential)$", any_case=False)
NO_MODULE = Guess(
    r"(Tokenizer(Fast)?|Processor|Config|Logger|Writer|Scheduler)(\.from_\w+)?$", any_case=False
)
REGISTRY = Guess("regist|model|arch|net|zoo|backbone|factor|builder|classes|trainer|agent|algo")
NAMES_A_MODEL = Guess(
    "^(arch(itecture)?|(model|net|network|backbone)(_?(name|type|class|arch))?|class_name)$"
)
FILE_OF_MODELS = Guess(r"(^|[\\/])(models?|nets|networks?|archs)([\\/]__init__)?\.py$")
BESIDE_A_MODEL = Guess("([Ll]oss|Sampler|Collate|Dataset|Loader|Scheduler|Meter|Logger)$", any_case=False)
LOADS_MODEL = Guess("load|pretrained|restore|checkpoint")
MODULE_CLASS = Guess("(Module|Model)$", unless="DataModule", any_case=False)
WHOLE_MODEL = Guess("(Model|Net|Network)$", any_case=False)
NETWORK = Guess(r"(model|net|network|(en|de)coder|backbone|transformer|bert|visual)\d*$", unless="pos|time")
TAKES_DATA = Guess(r"Time\w*(Encod|Embed)|Targets?(Gen\w*)?$|Anchor|Matcher|Assigner", any_case=False)
WRAPPER_CLASS = Guess("Parallel|DP|Wrap|Averaged", any_case=False)
PARALLEL_CLASS = Guess(r"^(?!torch\.).*(DataParallel|DDP)$", unless="shard", any_case=False)
HEAD = Guess(r"(^|_)(fc|head|classifier|predictor)$", any_case=False)
LOSS = Guess("criteri|loss")
MODEL_OR_LOSS = Guess("^(model|net|network|loss|criterion)$")
LOSS_FUNCTION = Guess("criterion|loss_?f")
OPTIMIZER = Guess(r"(^|_)(opt|optim|optimi[sz]er)s?([A-Z0-9]\w*|_\w+)?$|optimi[sz]er", unless="sched")
INNER_OPTIMIZER = Guess(r"^_?((base|inner|wrapped)_)?optim(i[sz]er)?$")
OPTIMIZER_CLASS = Guess(
    r"Adam|SGD|Ada[bdfgn]|RMS|LAMB|Lamb$|LARS|Lion|Ranger|Novo[Gg]rad|Optimi[sz]er", any_case=False
)
# `ScheduledOptim` and its kin wrap the optimizer, and do step it.
SCHEDULER = Guess("sched", unless="opt")
SCHEDULER_CLASS = Guess("(?i:sched|warmup|anneal|plateau)|LR$", unless="opt", any_case=False)
SCALER = Guess("scaler")
LOADER = Guess(r"(^|data|train_|val_|valid_|test_|eval_|get_|make_|build_|create_)_?loader$", any_case=False)
WITHOUT_WEIGHTS = Guess("opt|sched|scaler|solver")
RECURRENT = Guess("rnn|lstm|gru(?![a-z])|recurrent|hidden")
RECURRENT_STATE = Guess(r"^(hidden\w*|[hc](_?[0ntx])?|h_state)$", any_case=False)
GRADIENT = Guess("grad", any_case=False)
COUNT = Guess(r"(^|_)(epoch|step|iter|iteration)$", any_case=False)
RESUME = Guess("resume")
IN_PLACE_SWITCH = Guess("in_?place")
ACCUMULATION = Guess("accum")
AVERAGER = Guess(r"(^|_)(ema|swa|avg|average|teacher|target)(_|$)")
AVERAGER_CLASS = Guess(r"(Ema|EMA|ExponentialMovingAverage)(Model|V\d)?$", any_case=False)
COPIES_A_MODEL = Guess(rf"deepcopy$|{AVERAGER_CLASS.pattern}", any_case=False)
EMA = Guess("(^|_)ema(_|$)")
DROP_LAYER = Guess(r"Drop(Path|Block|out|Connect)|StochasticDepth", any_case=False)
DROP_PATH = Guess("^DropPath$", any_case=False)
FROM_TRANSFORMS = Guess(r"transforms\.", any_case=False)
TRANSFORM = Guess(
    "transform(?!er)|augment|crop|flip|^random|mel|spec|collat|preprocess|resize|normalize|dataset|extract"
)
MODEL_PART = Guess(
    "emb|posit|encod|decod|loss|criterion|attention|attn|filter|sample|grid|anchor|pool|head|block|layer|net"
    "|model|rope|rotary|warp|ssim|stft",
    unless="ensembl|assembl",
)
KEPT_ON_HOST = Guess("len|size|shape|count|num|idx|ind|ids?$|step|^[tnk]$|scale|weight", unless="^edge_")
FILE_OF_TRANSFORMS = Guess("^data_?(transform|aug)")
COORDINATES = Guess("^(xyz|coords?|center)$")
EMBEDDING_TABLE = Guess(
    r"^((pos(ition(al)?)?|word|item|user|token(_type)?)_embed(dings?)?|embed_tokens|w[tp]e)$", any_case=False
)
LAYER = Guess(
    r"^((fc|conv|bn|layer|linear|block|stage)_?\d*|layers|blocks|features|classifier|backbone|(en|de)coder"
    r"|bert|base_model|embeddings)$",
    any_case=False,
)
GIVEN_LAYERS = Guess("(^|_)(layers|blocks|stages|heads|experts|modules)$")
GIVEN_LAYER = Guess("^(en|de)coder_layer$|^(layer|block)$")
LOSS_CLASS = Guess("Loss|Criterion", any_case=False)
PLAIN_LOSS = Guess(r"^(criterion|loss_?(f|fn|fct|func|function))$")
LOSS_SETTING = Guess("weight|average|reduc|ignore|margin")
PREDICTION = Guess("out|pred|logit|score|hat|recon")
TARGET = Guess(r"target|label|truth|true|^(y|gt)(_|$)|_(y|gt)$")
LABELS = Guess(r"^(\w+_)?(targets?|labels?|y|gt|masks?)(_true|_batch|_train)?$")
SETTINGS = Guess("^(args|opts?|options|cfg|conf|config|flags|hparams)$")
CONFIG_FILE = Guess("conf|cfg|opt|yaml|param|^(fname|base)$")
CONFIG_FOLDER = Guess(r"^(conf|cfg|option|setting|experiment|exps\b)")
CONFIG_CONVERTER = Guess(r"^_?dict_?(2|to)_?(name|none|obj|attr|config|munch|easy|ns$)")
CONFIG_WRAPPER = Guess(
    r"(Dict|dict|Munch|munchify|Box|CfgNode|DictConfig|copy|clone|OmegaConf\.(create|merge|to_\w+))$",
    any_case=False,
)
MAY_BE_SETTINGS = Guess("arg|cfg|conf|opt|setting|flag|hp|hyper|params|ctx|self|cls")
MODE = Guess(r"train|eval|test|mode(?!l)|phase|stage|infer|determin|stochastic|sampl|^mc")
DROPOUT_SWITCH = Guess("drop")
EVALUATION_DATA = Guess(r"(^|[\W_])(val|valid\w*|test\w*|eval\w*|dev)(?![a-z])")

# Checkpoints

_NO_CHECKPOINT = (
    r"data|vocab|label|feat|embed|cache|output|result|pred|stat(s|istic)|opts?$|args|config|cfg|class|sample"
    r"|dir$|root$"
)
CHECKPOINT = Guess(
    r"check_?point|ckpt|chkpt|state_?dict|snapshot|pretrain|resume|optimizer|weights"
    r"|(?<![a-z])(model|net)s?(?![a-z])",
    unless=_NO_CHECKPOINT,
)
PLAIN_DATA = Guess(_NO_CHECKPOINT)
STATEFUL = Guess(r"model|net|optim|^opt$|sched|scaler|encoder|decoder|generator|discriminator")
HAS_WEIGHTS = Guess("model|net", any_case=False)
PATH = Guess(r"(^|_)(path|file|filename|filepath)$")
SNAPSHOT = Guess(r"(^|[\W_])(best|old|prev|previous|snapshots?|before|backup|initial|original)(?![a-z])")
BEST = Guess("(^|_)best")

# Old code

LOSS_VALUE = Guess(r"(^|_|[a-z](?=L))(loss|criterion)(?!es|s\b)")
GIVES_BATCHES = Guess(r"loader|(^|_)dl($|_)")
MAY_BE_DEVICE = Guess("dev")
AVERAGING_FLAG = Guess("av(g|erage)")
PRETRAINED_FLAG = Guess("pretrain")
VERSION = Guess(
    r"(?<!con)(?<!in)version|(^|_)ver($|_)|^py[23]$"
    r"|torch_?(\d|v\d|major|minor|[gl][te]|greater|less|is_|at_?least|higher|lower)"
    r"|(old|new|legacy)_?(py)?torch|^_*pt_?\d"
)

# Devices and precision

DEVICE = Guess(r"device|cuda|gpu|rank|(^|_)dev($|_)")
HOST = Guess("cpu|offload")
LEAVES_THE_DEVICE = Guess(
    "cpu|host|numpy|np|list|item|pack|match|assign|token|process|load|len|size|shape|get"
)
PREPARES_DATA = Guess("data|transform|augment|process|feature|audio")
CALLS_ITS_ARGUMENT = Guess("^(retry_?)?call$|^(run|launch|execute)(_|$)")
GPU_SWITCH = Guess("^(use_)?(cuda|gpu)$")
NO_GPU_SWITCH = Guess("cpu|no_")
DEVICE_TEST = Guess("cuda|gpu|cpu|device")
ABOUT_DEVICES = Guess("cuda|gpu|cpu|device|mps|accel")
DEVICE_HOLDER = Guess("self|arg|opt|cfg|conf|param|flags|setting|accelerator|fabric")
PLACING = Guess("cuda|device", any_case=False)
MOVING_METHOD = Guess(r"^(to|cuda|type|type_as|new\w*)$|_like$", any_case=False)
DTYPE = Guess("(?<!device_)type|precision|format|half|fp16|bf16")
FINITENESS = Guess("finite|nan|isinf|overflow|found_inf")
MAY_FREEZE_OR_CAST = Guess("freez|cast|float|fp(16|32)|dtype|prepare|train")
SHARDS_WEIGHTS = Guess("deepspeed|fsdp")
ABOUT_PRECISION = Guess(r"(?<![sl])amp|scal|fp16|fp32|half|precision|float16|mixed|dtype")

# Processes

RANK = Guess(r"^(_?((local|global|world|ddp|dist|node)_)?rank(_id)?|(local_)?process_index)$")
RANK_GETTER = Guess("get_rank$")
SEVERAL_PROCESSES = Guess("rank|dist|world|launch|spawn|ddp|parallel")
ABOUT_RANKS = Guess("rank")
FIRST_RANK = Guess(
    r"^is_(local_|global_|world_)?(main|master|primary|chief|zero|rank_?(0|zero))(_proc\w*)?$", any_case=False
)
WORLD_SIZE = Guess("world")
ABOUT_WRAPPING = Guess(
    r"gpu|cuda|device|dist|parallel|world|dp(?![a-z])|multi|wrap|module|n(um)?_?proc|nodes|compil"
)
SHARDING = Guess("accelerat|lightning|fabric|IterableDataset|shard|partition|split_dataset_by_node")

# What unseen code may do

NO_GRAD = Guess("no_?grad|inference_mode", any_case=False)
MAY_SWITCH_GRADIENTS = Guess("context|ctx|(?<!auto)grad")
ABOUT_GRAD_MODE = Guess("grad|inference", any_case=False)
MAY_SET_MODE = Guess(
    r"train|eval|mode(?!l)|fit|freez|test|valid|predict|infer|(?<!re)set|switch|phase|step|prepare|able",
    unless="^(save|print|push)_|checkpointing|require_grads|embeddings$|xformers",
    any_case=False,
)
PREDICTS = Guess("(^|_)(predict|inference)$")
SWITCHES_MODE = Guess(
    "^(train|eval)$|(^|_)(set|to|switch)_(train|eval|mode)|freez|^(evaluate|validate|test|fit)$"
)
STARTS_A_PHASE = Guess(
    rf"{SWITCHES_MODE.pattern}|^(on|before|after|begin|start|end)_(train|eval|val|test)",
    unless="batch|step|iter",
)
USES_GRADIENTS = Guess("^(step|backward|update)$|grad(?<!no_grad)|optimi|unscale")
MAY_DIFFERENTIATE = Guess("backward|grad|step|optim|train|learn|attack|jacob|hess|saliency|attribut|scale")
MAY_TOUCH_GRADIENTS = Guess(
    "grad|backward|backprop|zero|step|optim|scaler|unscale|hook",
    unless="nonzero|zeros|(spatial|image)_gradient|checkpointing",
)
TRAINING_PART = Guess("opt|model|net|solver|policy|actor")
MAY_COMMUNICATE = Guess("barrier|sync|reduce|gather|scatter|broadcast|wait|worker|serve")
STEPS_SOMETHING_ELSE = Guess("env|sch(ed|l|$)|prof|bar|game|sim|log|meter$|writer|timer|monitor|^xm$")
LOGGING = Guess("log|print|save|record|plot|report|write_metrics")
SETS_LEARNING_RATE = Guess(r"(adjust|set|get|update|decay|poly)_?(lr|learning_?rate)")
LEAVES_STATE_IN_PLACE = Guess("sched|warmup|lr|learning_rate|save|log")
EXPECTS_AN_ERROR = Guess("raises|warns|suppress")
ASSERTION = Guess("assert")
LEAVES_MODE = Guess(
    "param|size|config|distribute_bn|save|log|print|apply|watch|clip|grad|checkpoint$|ema|optimi|sched|decay"
    "|unwrap",
    unless="train|eval|test|valid|infer|fit|freez|flop|load|pretrained",
)
MODEL_OUTPUT = Guess("out|pred")
STAGE_WITH_BATCH_NORM = Guess(
    r"^(bn\d|layer\d|features|blocks|stage\d|Conv2d_\w+|Mixed_\w+)$", any_case=False
)
BATCH_NORM_CLASS = Guess(r"BatchNorm(\dd)?$", unless="frozen", any_case=False)
HOLDS_STILL = Guess("frozen|freez|fixed|^eval$|track_running_stats")
NAMES_BATCH_NORM = Guess("BatchNorm|BN", any_case=False)
DROP_RATE = Guess("^((attn|proj)_)?drop(out|_path)?(_rate)?$")
MAKES_LAYER = Guess("norm|conv|layer|block")
LAYER_FUNCTION = Guess(r"(^|[._])(de)?conv\d\w*$", any_case=False, unless=r"^torch\.")
LAYER_FACTORY = Guess("^_?(build|create|make)_")
MOMENT = Guess("^[mvn]$|avg|moment|buf")
COUNTS_TRAINING = Guess("epoch|backward|train|^optimi")
BATCH_SIZE = Guess(r"(?i:batch|^bsz?$|_bs$)|^B$", unless="batches|idx|index|first|norm", any_case=False)
MAY_USE_A_GPU = Guess(r"cuda|gpu|device|^mps$|^xpu$|accelerat|fabric|^trainer$|parallel|^to$")
ONLY_ON_LINUX = Guess(
    r"^(nccl|CUDA_VISIBLE_DEVICES|fork|/(home|root|data\d?|mnt|scratch|media)/.*)$", any_case=False
)
LOSS_METHOD = Guess("^_?(calculate|calc?|compute|get)_loss(es)?$")
GIVES_A_LOSS = Guess("(^|_)loss(es)?$", unless="set|log|reset|init|update")
RUNS_A_PART = Guess(r"^(en|de)code(_\w+)?$|^forward_\w+$|^net[A-Z]", any_case=False)
SEEDING = Guess("seed")
CLIPPING = Guess("clip")
A_DATASET = Guess("dataset", unless="sampler|loader")
ZEROES = Guess("^(zero|fill)_$|(zero|clear|reset).*grad")
MAY_CLEAR_GRADIENTS = Guess("zero|clear|reset|grad|step|hook")
TRAINS = Guess(r"(^|[._])(train|fit)\w*$", unless="save", any_case=False)
DOES_TRAINING = Guess(
    r"^_?(train|fit|learn|run_epoch|optimi[sz]e)(ing)?(_|$)|(^|_)train_?(step|epoch|loop)",
    unless="split|transform",
)
DRAWS_WEIGHTS = Guess("xavier|kaiming|normal_|uniform_|orthogonal", any_case=False)

# What a function or a loop is for

TRAINING_CALL = Guess(r"backward|^train", any_case=False)
EVALUATING_FUNCTION = Guess("eval|test|valid|(^|_)vali?(_|$)|predict|infer|accuracy|score")
EVALUATING_LOOP = Guess(r"eval|test|val($|_|id)|dev_|predict|infer|accuracy|held")
ONE_STEP = Guess("(batch|step|iter|iteration)$")
ONLY_SCORES = Guess(
    r"^(eval|test|val)(uate|uation|idate|idation|id?|ing)?(_(model|net|epoch|loop|one_epoch|once))?$",
    any_case=False,
)
DECODING = Guess(
    r"(^|_)(act|get_actions?|sample|generate|infer|inference|beam|greedy)(_|$)|^(re|in)verse$", any_case=False
)
ATTACK = Guess("attack|perturb|adversar|pgd|fgsm|saliency|grad_?cam")
MONTE_CARLO = Guess(r"(^|_)mc(_|d|$)|monte|uncertain|bayes")
MEASURES_SPREAD = Guess(r"^(std|var)$|(?<!cross_)entropy", any_case=False)
DRAWS_SAMPLES = Guess("save_im(age|g)|make_grid", any_case=False)
DROPS_ON_PURPOSE = Guess(
    r"(^|_)(MC|mc_)|MC[A-Z_]|MC$|(?i:monte|bayes|uncertain|always|permanent|prenet|sampl)", any_case=False
)
PROBES = Guess("init|setup|build|make|shape|size|dim", any_case=False)
SETS_UP = Guess(r"^(load|setup|set_up|(build|init|initiali[sz]e|create|prepare)(_(model|net|optim)\w*)?)$")
UNIT_TEST = Guess("^test_", any_case=False)
TRIES_OUT = Guess("^_?(test|demo)$")
HOOK_OR_HELPER = Guess("^(_(?!_)|on_)", any_case=False)
LISTS_PARAMETERS = Guess("param", unless="reset|init|reparam")
CHANGES_PRECISION = Guess(
    r"autocast|set_default_(dtype|tensor_type)|(^|\.)amp\.|^(accelerate|deepspeed|lightning|pytorch_lightning)\.|fsdp"
)
MERGES_SETTINGS = Guess("^(update|merge|override|set_?defaults?|load_)|_(update|merge)")
REBUILDS = Guess(
    "prun|resize|convert|replace|patch|inject|adapt|peft|lora|quantiz|fuse|surgery|extend|parametriz"
)
ONLY_IN_NOTEBOOKS = Guess("^(IPython|ipywidgets|get_ipython|matplotlib_inline|set_matplotlib_formats)$")
FOR_INFERENCE = Guess("^inference_")
ONLY_EXPORTED = Guess(r"ONNX|Onnx|TRT|End2End|Export|Deploy|NMS|Post_?[Pp]rocess|ClipB?Box", any_case=False)
ASKS_IF_TRACED = Guess("is_(fx_)?tracing$|_tracing_state$|_fx_proxy$|is_in_onnx_export$")
SETS_FIRST_WEIGHTS = Guess(r"\.inits?\.\w+$|(^|\.)_?(weights?_init|init(ialize)?_weights?)$")
ONLY_MEASURES = Guess(r"(Score|Metrics?|Accuracy|Meter)$|^m?(IoU|IOU)$", unless="loss", any_case=False)
MEASURES_A_MODEL = Guess("^(FlopCountAnalysis|flop_count|profile(_macs)?|get_model_complexity_info|export)$")
ONLY_TIMES = Guess("speed_?test|test_?speed|throughput|latency")
EPOCHS = Guess("epoch")
BATCH_COUNT = Guess(r"(max|total|train|training|warm_?up)_?(steps|iters)$|steps_per_epoch|stepping_batches")
PER_EPOCH_HOOK = Guess("epoch_(start|end)$")
COMPUTES_A_LOSS = Guess("criteri|loss|entropy")
FOLDS = Guess(r"(^|_)(k_?|n_?)?folds?($|_)|KFold$|ShuffleSplit$|^Leave\w+Out$")
RESETS_WEIGHTS = Guess(r"reset|init|^apply$|load|restore|rewind", unless="loader")
HIGHER_IS_BETTER = Guess(
    r"(^|_)(acc|accuracy|f1|(roc_?)?auc|auroc|miou|iou|psnr|ssim|bleu|top1)(_|\d|$)", unless="loss|err"
)
LOWER_IS_BETTER = Guess(r"(^|_)loss(_|$)", unless="acc|neg")
TIES_WEIGHTS = Guess(r"shar(e|ing)|(^|_)tie[d_]|deepcopy|clone|recurr|universal")
VALIDATION = Guess(r"(^|_)(val|valid|validation|dev)(_|set|$)")
TRAINING_DATA = Guess(r"^train(ing)?_?(data_?)?loader$")
AUGMENTATION = Guess(r"\.(Random(?!Sampler)\w+|ColorJitter|\w*Augment\w*|AugMix)$", any_case=False)
RESTORES = Guess("restore|^store$|swap|backup|load_state_dict")
ABOUT_PROCESSES = Guess(r"rank|master|main|chief|primary|process|(^|_)gpu(_id)?$|device|pid|node|worker")
MAY_RESTORE = Guess("load_|restor|resum|last_epoch|sched")
RESUMED_AT = Guess("start|resum|offset|begin|last")
REORDERS = Guess(r"^heapq\.heap|shuffle$|insort")
