"""Training samples whose targets are a teacher network's predictions for stored positions."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from scipy.special import softmax

from go_engine.inference.factory import load_backend
from go_engine.model_io.model_file import Model
from go_engine.network.spec import ModelSpec
from replay.dataset import GameDataset, apply_move_filter
from replay.record import GameRecord
from replay.samples import Samples

_TEACHER_BATCH_SIZE = 128


class DistillationDataset:
    def __init__(
        self, teacher: Model, student: ModelSpec, dataset: GameDataset, thread_count: int = 1
    ) -> None:
        self._backend = load_backend(teacher, threads=thread_count)
        self._teacher = teacher.spec.network
        self._student = student.network
        self._dataset = dataset

    def sample(self, count: int, rng: np.random.Generator, held_out: bool = False) -> Samples:
        """Return `count` samples with the student's input planes and the teacher's targets.

        If the teacher has no ownership head, the ownership target comes from the game. The score
        targets come from the game unless it was resigned, because a distribution cannot be learned
        from the teacher's mean.
        """
        indices = self._dataset.sample_indices(count, rng, held_out)
        samples = teacher_samples = indices.to_samples(self._student.plane_count)
        if self._teacher.planes != self._student.planes:
            teacher_samples = indices.to_samples(self._teacher.plane_count)
        batches = teacher_samples.split(_TEACHER_BATCH_SIZE)
        predictions = [self._backend(batch.planes) for batch in batches]
        logits, value, ownership, _ = map(np.concatenate, zip(*predictions, strict=True))
        policy = softmax(np.where(samples.move_mask, logits, -np.inf), axis=1)
        if self._teacher.predicts_ownership:
            samples = samples._replace(
                ownership=ownership,
                is_scored=np.ones(count, np.bool_),
                score=np.where(samples.is_scored, samples.score, ownership.sum(1)),
                final_score=np.where(samples.is_scored, samples.final_score, ownership.sum(1)),
            )
        return samples._replace(policy=policy, value=value)


def adapt_games_to_teacher(
    games: Iterable[GameRecord], played_by: ModelSpec, teacher: ModelSpec, student: ModelSpec
) -> Iterable[GameRecord]:
    """Yield `games`, which the model `played_by` generated, as the teacher can evaluate them.

    The teacher's policy is trained only on the moves that its own move filter allows, so that
    filter is applied. Each game's komi is replaced by the teacher's unless both networks have a
    komi input: without one, a teacher knows a single komi and a student cannot learn a mixture.
    """
    has_komi_input = teacher.network.has_komi_plane and student.network.has_komi_plane
    for game in games:
        if played_by.candidates != teacher.candidates:
            game = apply_move_filter(game, teacher.candidates)
        if not has_komi_input:
            margin = game.margin + game.komi - teacher.komi  # preserves the score without komi
            game = dataclasses.replace(game, komi=teacher.komi, margin=margin)
        yield game
