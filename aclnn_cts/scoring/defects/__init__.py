"""Defects that are modelled in Python."""

from aclnn_cts.scoring.defects.attention import OF_ATTENTION
from aclnn_cts.scoring.defects.draws import BROKEN_GENERATORS
from aclnn_cts.scoring.defects.families import OF_FAMILIES, OF_LAYERS
from aclnn_cts.scoring.defects.indexing import OF_INDEXING
from aclnn_cts.scoring.defects.norms import OF_NORMS
from aclnn_cts.scoring.defects.pointwise import POINTWISE
from aclnn_cts.scoring.defects.pools import OF_POOLS
from aclnn_cts.scoring.defects.products import OF_PRODUCTS
from aclnn_cts.scoring.defects.transformer import OF_TRANSFORMERS
from aclnn_cts.scoring.defects.wraps import unwritten_tail, wrapped_reads

# Only the nightly level has tensors that reach these.
HUGE = {
    "huge-index-wrap": wrapped_reads("aclnnAbs", 31),
    "huge-index-wrap:32-bits": wrapped_reads("aclnnAbs", 32),
    "huge-index-wrap:bytes": wrapped_reads("aclnnExp", 32, in_bytes=True),
    "huge-row-wrap": wrapped_reads("aclnnReduceSum", 31),
    "huge-row-wrap:32-bits": wrapped_reads("aclnnReduceSum", 32),
    "huge-row-wrap:bytes": wrapped_reads("aclnnSoftmax", 31, in_bytes=True),
    "huge-tail-unwritten": unwritten_tail("aclnnAbs", 32),
    "huge-fill-unwritten": unwritten_tail("aclnnInplaceIndexFill", 31)._replace(product="950"),
}
DEFECTS = (
    POINTWISE
    | OF_FAMILIES
    | OF_LAYERS
    | OF_INDEXING
    | OF_NORMS
    | OF_POOLS
    | OF_PRODUCTS
    | BROKEN_GENERATORS
    | OF_TRANSFORMERS
    | OF_ATTENTION
    | HUGE
)
