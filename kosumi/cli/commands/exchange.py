"""The `kosumi export` and `kosumi import` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from kosumi.cli.options import ModelArgument, OutputFile


def export_model(
    model_path: ModelArgument,
    output_path: OutputFile,
    output_format: Annotated[
        Literal["onnx", "onnx-int8", "leela-zero"],
        Option("--format", help="Output format. leela-zero is gzipped if FILE ends in .gz."),
    ] = "onnx",
) -> None:
    """Export a model as ONNX or as Leela Zero weights."""
    from go_engine.common.files import prepare_new_file, write_atomically
    from kosumi.model_loading import load_model

    model = load_model(model_path)
    prepare_new_file(output_path)

    # This imports torch, so invalid arguments are rejected first.
    from kosumi.model_exchange import export_int8, export_leela_zero, export_onnx

    match output_format:
        case "onnx":
            content = export_onnx(model)
        case "onnx-int8":
            calibration_model = load_model(None)  # the bundled model
            content = export_int8(model, calibration_model)
        case "leela-zero":
            content = export_leela_zero(model, compress=output_path.suffix == ".gz")
    write_atomically(output_path, content)
    print(f"Wrote {output_path}, {len(content):,} bytes")


def import_model(
    weights_path: Annotated[
        Path, Argument(metavar="WEIGHTS", help="Leela Zero weight file, plain or gzipped.")
    ],
    output_path: OutputFile,
) -> None:
    """Convert Leela Zero weights to a faster-loading model file."""
    from go_engine.common.files import prepare_new_file
    from kosumi.model_loading import load_model

    prepare_new_file(output_path)
    model = load_model(weights_path)
    model.require_weights()
    model.save(output_path)
    network = model.spec.network
    print(f"Wrote {output_path}: {network.blocks} blocks of {network.channels} channels")
