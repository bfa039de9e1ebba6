"""Runs exported models outside nnexp: C headers through a compiler, and ONNX graphs through onnxruntime."""

import shutil
import subprocess

import numpy as np
import pytest

WARNING_FLAGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Werror"]
COMPILERS = {"c": ["cc", "-std=c99"], "c++": ["c++", "-std=c++11", "-x", "c++"]}


def run_c_program(directory, *sources, language="c", stdin=b""):
    """Compile `sources`, with every warning as an error, and return the program's standard output."""
    if not shutil.which(COMPILERS[language][0]):
        pytest.skip(f"no {language} compiler")
    names = [f"unit{index}.c" for index in range(len(sources))]
    for name, source in zip(names, sources, strict=True):
        (directory / name).write_text(source)
    command = [*COMPILERS[language], *WARNING_FLAGS, "-O2", *names, "-o", "program", "-lm"]
    compiled = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert compiled.returncode == 0 and not compiled.stderr, compiled.stderr
    return subprocess.run([directory / "program"], input=stdin, capture_output=True, check=True).stdout


def predict_with_c(directory, raw_by_name, language="c", classifier_names=()):
    """Return the outputs (row_count, output_count) of each `NAME.h` for its raw (input_count, row_count).

    Each of `classifier_names` has the result of `NAME_classify` as a further column.
    """
    includes = "".join(f'#include "{name}.h"\n' for name in raw_by_name)
    loops = "".join(
        f"""for (row = 0; row < {raw.shape[1]}; row++) {{
            float inputs[{name.upper()}_INPUT_COUNT + 1], outputs[{name.upper()}_OUTPUT_COUNT];
            if (fread(inputs, sizeof(float), {name.upper()}_INPUT_COUNT, stdin) != {len(raw)}) return 1;
            {name}_predict(inputs, outputs);
            for (size_t i = 0; i < {name.upper()}_OUTPUT_COUNT; i++) printf("%.9g ", (double)outputs[i]);
            {f'printf("%d ", {name}_classify(inputs));' if name in classifier_names else ""}
        }}
        puts("");"""
        for name, raw in raw_by_name.items()
    )
    source = f"#include <stdio.h>\n{includes}int main(void) {{ int row; {loops} return 0; }}\n"
    stdin = b"".join(raw.T.astype(np.float32).tobytes() for raw in raw_by_name.values())
    lines = run_c_program(directory, source, language=language, stdin=stdin).splitlines()
    return {
        name: np.array(line.split(), float).reshape(raw.shape[1], -1)
        for (name, raw), line in zip(raw_by_name.items(), lines, strict=True)
    }


def predict_with_onnxruntime(path, columns):
    """Return the outputs of the graph at `path` for `columns` (name: values; None or "" where missing)."""
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    feed = {
        tensor.name: np.array([v if isinstance(v, str) else "" for v in columns[tensor.name]], object)
        if "string" in tensor.type
        else np.array([None if v == "" else v for v in columns[tensor.name]], float)
        for tensor in session.get_inputs()
    }
    return session.run(None, feed)
