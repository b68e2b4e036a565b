"""The records that `kosumi pretrain` used and skipped, and the accuracy that it reached."""

import json
from collections import defaultdict

from kosumi.offline.pretraining import Accuracy
from kosumi.offline.record_collection import RecordCollection

_MAX_NAMES_PER_CAUSE = 20


def format_collection(collection: RecordCollection, board_size: int) -> str:
    """Count the skipped records by cause, and name the first few of each."""
    records_by_cause = defaultdict(list)
    for record in collection.skipped:
        records_by_cause[record.cause].append(record)
    lines = [
        f"Read {collection.file_count:,} files: using {len(collection.games):,} games on "
        f"{board_size}x{board_size}, skipping {len(collection.skipped):,} records"
    ]
    for cause, records in sorted(records_by_cause.items(), key=lambda item: -len(item[1])):
        lines.append(f"  {cause}: {len(records):,}")
        for name, _, detail in records[:_MAX_NAMES_PER_CAUSE]:
            lines.append(f"    {name!r} {detail}".rstrip())
        if len(records) > _MAX_NAMES_PER_CAUSE:
            lines.append("    ... (--json lists all)")
    return "\n".join(lines)


def format_accuracy(accuracy: Accuracy) -> str:
    return (
        f"Held-out accuracy on {accuracy.position_count:,} positions: "
        f"moves {accuracy.move_accuracy:.1%}, outcomes {accuracy.outcome_accuracy:.1%}, "
        f"value MSE {accuracy.value_mse:.3f}"
    )


def format_json(
    collection: RecordCollection, board_size: int, losses: dict[str, float], accuracy: Accuracy
) -> str:
    document = {
        "size": board_size,
        "files": collection.file_count,
        "games": len(collection.games),
        "held_out_positions": accuracy.position_count,
        "move_accuracy": accuracy.move_accuracy,
        "outcome_accuracy": accuracy.outcome_accuracy,
        "value_mse": accuracy.value_mse,
        "held_out_losses": losses,
        "skipped": [
            {"name": name, "cause": cause, "detail": detail}
            for name, cause, detail in collection.skipped
        ],
    }
    return json.dumps(document, indent=2)
