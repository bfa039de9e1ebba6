"""Size limits on input. docs/configs.md lists them for users."""

MAX_RUN_COUNT = 10_000_000
MAX_CELL_COUNT = 100_000
MAX_CONFIG_BYTES = 256 * 1024
MAX_CONFIG_DEPTH = 20
MAX_CONFIG_VALUE_COUNT = 200_000  # with every alias expanded
MAX_PARITY_BITS = 16
MAX_ENCODER_WIDTH = 1024
MAX_WEIGHT_COUNT = 1_000_000
MAX_LAYER_COUNT = 100
MAX_FISHER_WEIGHT_COUNT = 2_000  # the default of the `max_weights` setting
MAX_LEVEL_COUNT = 1_000  # of one categorical column
MAX_DATA_ROW_COUNT = 20_000_000
MAX_DATA_BYTES = 2_000_000_000  # of a file, after decompression
MAX_ENCODED_VALUE_COUNT = 200_000_000  # rows × inputs, and rows × columns of a data file
MAX_EPOCH_COUNT = 2**31 - 1
FIRST_EVALUATION_SEED = 10**9  # of the further runs of a selected trial
CURVE_SEED_COUNT = 20  # learning curves are stored for the first seeds, and the first evaluation seeds


def count_curve_seeds(seeds: range) -> int:
    """Return how many of `seeds`, from the first on, have learning curves."""
    return min(max(CURVE_SEED_COUNT - seeds.start % FIRST_EVALUATION_SEED, 0), len(seeds))
