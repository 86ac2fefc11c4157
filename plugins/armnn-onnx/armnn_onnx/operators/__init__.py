"""One rule for each operator, by its name; that of another domain starts with the domain."""

from armnn_core.compiler.parsing import RuleTable

from ..call import Rule

OPERATORS: RuleTable[Rule] = RuleTable(
    __name__,
    (
        *("elementwise", "movement", "convolution", "matrices", "indexing", "reduction", "pooling"),
        *("normalization", "generators", "resize", "quantization", "recurrent", "selection"),
        *("control", "sequences", "random", "sampling", "spectra", "block_weights"),
        *("fused_normalization", "grouped_attention", "rotary", "microsoft", "fused", "attention"),
        *("fused_attention", "ml", "strings", "mixtures", "linear_attention", "hybrid_blocks"),
        *("gguf", "bit_packing", "deformation", "determinant", "losses"),
    ),
)
