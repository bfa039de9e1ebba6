"""Transposes blocks of LANES × LANES values in registers, between rows and the lanes of vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nnexp.trainers.kernels.simd import LANES


def _transpose_vectors(builder: Any, vectors: list[Any]) -> list[Any]:
    mask = ir.VectorType(ir.IntType(32), LANES)
    for bit in (1, 2, 4)[
        : LANES.bit_length() - 1
    ]:  # each stage swaps one bit of the row index with that of the column index
        low = mask([LANES + i - bit if i & bit else i for i in range(LANES)])
        high = mask([LANES + i if i & bit else i + bit for i in range(LANES)])
        vectors = [
            builder.shuffle_vector(vectors[i & ~bit], vectors[i | bit], high if i & bit else low)
            for i in range(LANES)
        ]
    return vectors


@intrinsic
def transpose_rows(
    typing: Any, table: Any, column: Any, indices: Any, target: Any, slot: Any, step: Any
) -> Any:
    """Transpose a LANES × LANES block of `table`: lane i of each result comes from one row.

    That row is `indices[slot * LANES + i]`. Its columns from `column` on go to the lane vectors
    `column * step + slot`, `(column + 1) * step + slot`, ... of `target`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, rows, result = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 3)
        )
        first_column, own_slot, stride = values[1], values[4], values[5]
        integer, pointer = first_column.type, ir.VectorType(ir.DoubleType(), LANES).as_pointer()
        row_width = builder.extract_value(source.shape, 1)
        vectors = []
        for lane in range(LANES):
            position = builder.add(builder.mul(own_slot, integer(LANES)), integer(lane))
            row = builder.load(builder.gep(rows.data, [position]))
            address = builder.gep(source.data, [builder.add(builder.mul(row, row_width), first_column)])
            vectors.append(builder.load(builder.bitcast(address, pointer), align=8))
        for offset, vector in enumerate(_transpose_vectors(builder, vectors)):
            index = builder.add(builder.mul(builder.add(first_column, integer(offset)), stride), own_slot)
            builder.store(vector, builder.gep(builder.bitcast(result.data, pointer), [index]), align=8)
        return context.get_dummy_value()

    return types.none(table, types.intp, indices, target, types.intp, types.intp), generate


@intrinsic
def transpose_block(typing: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Set `target[column + j, row + i] = source[row + i, column + j]` for i and j below LANES.

    Both arrays are C-contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def get_addresses(argument: int, first_row: Any, first_column: Any) -> list[Any]:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            rows = (builder.add(first_row, first_row.type(offset)) for offset in range(LANES))
            starts = (builder.mul(each, builder.extract_value(array.shape, 1)) for each in rows)
            addresses = (builder.gep(array.data, [builder.add(start, first_column)]) for start in starts)
            pointer = ir.VectorType(ir.DoubleType(), LANES).as_pointer()
            return [builder.bitcast(address, pointer) for address in addresses]

        vectors = [builder.load(address, align=8) for address in get_addresses(0, values[1], values[2])]
        addresses = get_addresses(3, values[2], values[1])
        for vector, address in zip(_transpose_vectors(builder, vectors), addresses, strict=True):
            builder.store(vector, address, align=8)
        return context.get_dummy_value()

    assert source.layout == target.layout == "C"
    return types.none(source, types.intp, types.intp, target), generate
