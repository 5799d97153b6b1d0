"""One training, from its stored job to a published version. After a crash it is simply run again."""

import asyncio
from dataclasses import replace
from statistics import fmean

import numpy as np

from evermask import limits
from evermask.errors import Conflict
from evermask.schemas import Training
from evermask_registry.datasets import Manifest, Sample
from evermask_registry.forms import FORMS
from evermask_registry.module_file import Embeddings, ModuleFile
from evermask_registry.snapshot import Examples, Snapshot
from evermask_registry.trainings import Job, Trainings
from evermask_worker.modules import domain
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.modules.duplicates import Groups
from evermask_worker.scheduler import Lane, at_once
from evermask_worker.training.gate import judge, verdict
from evermask_worker.training.material import Material
from evermask_worker.training.progress import Progress
from evermask_worker.training.split import held_out_count, near_duplicates, split
from evermask_worker.training.tempering import ENOUGH_PICTURES, temper
from evermask_worker.training.trainer import Trainer, default_epochs, first_weights, is_untrained
from evermask_worker.worker import Worker


class Run:
    def __init__(self, job: Job, trainings: Trainings, worker: Worker, progress: Progress) -> None:
        self.job, self.trainings, self.worker = job, trainings, worker
        self.material = Material(trainings.datasets, job.name, worker.model, worker.scheduler)
        self.progress = progress

    async def to_end(self) -> Training:
        job, registry, datasets = self.job, self.worker.registry, self.trainings.datasets
        stored = await asyncio.to_thread(datasets.manifest, job.name)
        snapshot = await registry.current(within=0)
        if stored.training == job.id:
            return self._outcome(snapshot)
        samples, embeddings, groups = await self._prepare(() if job.replace else stored.samples)
        if not snapshot.made_by(job.name, job.id):
            taught = np.flatnonzero([not sample.held_out for sample in samples])
            file = await self._learn([samples[index] for index in taught], embeddings[taught])
            held = [sample for sample in samples if sample.held_out]
            if len(taught) < ENOUGH_PICTURES:
                file = await temper(self.material, self.progress, file, held)
            examples = await asyncio.to_thread(self._examples, embeddings[taught], groups[taught])
            await self._publish(file, examples, held)
        outcome = self._outcome(registry.known)
        if job.replace and stored.samples and not outcome.activated:
            outcome.detail += " The stored dataset was not replaced."
        else:
            await asyncio.to_thread(datasets.commit, job.name, Manifest(training=job.id, samples=samples))
        return outcome

    async def _prepare(self, earlier: tuple[Sample, ...]) -> tuple[list[Sample], Embeddings, Groups]:
        """Encode and split. A picture that comes again brings its new labels, and keeps its side."""
        job, progress = self.job, self.progress
        again = {sample.picture for sample in job.samples}
        samples = [*(sample for sample in earlier if sample.picture not in again), *job.samples]
        held = held_out_count(len(samples))
        new = await asyncio.to_thread(lambda: {s.picture for s in samples if not self.material.is_encoded(s)})
        steps = (len(samples) - held) * (job.epochs or default_epochs(len(samples) - held))
        progress.left = {"encoding": len(new), "training": steps, "scoring": held}
        await progress.begin("encoding", len(samples), detail="Encoding the pictures.")
        embeddings, thumbnails = [], []
        for sample in samples:
            features = await self.material.features(sample)
            embeddings.append(features.trunk.embedding.astype(np.float16))
            thumbnails.append(features.thumbnail)
            if sample.picture in new:
                new.remove(sample.picture)
                await progress.advance()
        groups = await asyncio.to_thread(near_duplicates, samples, np.array(embeddings), np.array(thumbnails))
        if np.bincount(groups).max() > len(samples) / 2:
            progress.warn(
                "Most of the pictures are near-duplicates of each other, so the held-out scores may be optimistic."
            )
        samples = await asyncio.to_thread(split, samples, groups, {s.picture: s.held_out for s in earlier})
        return samples, np.array(embeddings), groups

    async def _learn(self, samples: list[Sample], embeddings: Embeddings) -> ModuleFile:
        """Each epoch draws from its own seed, so a resumed training gives the weights of an unbroken one."""
        job, progress, model = self.job, self.progress, self.worker.model
        epochs = job.epochs or default_epochs(len(samples))
        trainer = await self._trainer(samples, epochs * len(samples))
        progress.left["training"] = trainer.total - trainer.done
        losses = trainer.epoch_losses
        for epoch in range(len(losses), epochs):
            fields = {"epoch": epoch, "epochs": epochs, "losses": list(losses)}
            await progress.begin("training", trainer.total, detail=f"Epoch {epoch + 1} of {epochs}.", **fields)
            random, recent = np.random.default_rng(epoch), []
            for index in random.permutation(len(samples)):
                trunk = (await self.material.features(samples[index])).trunk
                targets = await self.material.targets(samples[index], trainer.prompts, random)
                step = trainer.learn(trunk, targets, random.choice(embeddings), random)
                recent.append(await self.material.on_device(step))
                await progress.advance(loss=fmean(recent))
            losses.append(fmean(recent))
            await asyncio.to_thread(
                self.trainings.save_checkpoint, job.id, await self.material.on_device(at_once(trainer.to_bytes))
            )
        await progress.update(epoch=epochs, epochs=epochs, losses=losses, loss=losses[-1])
        return ModuleFile.parse(trainer.file().to_bytes(), model.backbone)  # what would not load is never published

    async def _trainer(self, samples: list[Sample], steps: int) -> Trainer:
        """From the last epoch's checkpoint, or else from the active version, or else from plain SAM."""
        job, model = self.job, self.worker.model
        active, form = (await self.worker.registry.current()).active(job.name), FORMS[job.form]
        module = AugModule.place(form, first_weights(form, model.backbone), model.device.place)
        if active and active.form == job.form and not job.replace:
            earlier = await self.worker.router.module(active)
            module = module if await self.material.on_device(at_once(is_untrained, earlier.weights)) else earlier
        some = [(await self.material.features(sample)).trunk for sample in samples[:: -(-len(samples) // 4)]]
        trainer = await self.material.on_device(Trainer.begin(model, module, steps, some))
        if checkpoint := await asyncio.to_thread(self.trainings.checkpoint, job.id):
            await self.material.on_device(at_once(trainer.restore, checkpoint))
        return trainer

    def _examples(self, embeddings: Embeddings, groups: Groups) -> Examples:
        """Those of the training pictures, and of the active version, which may have been given more."""
        registry, active = self.worker.registry, self.worker.registry.latest().active(self.job.name)
        chosen = np.unique(np.linspace(0, len(embeddings) - 1, limits.EXAMPLES).round().astype(int))
        earlier = [registry.embeddings(active.examples)] if active and not self.job.replace else []
        gap = domain.gap(embeddings[chosen], groups[chosen])
        return self.worker.publisher.store_examples(*earlier, embeddings[chosen], least_gap=gap)

    async def _publish(self, file: ModuleFile, examples: Examples, held: list[Sample]) -> None:
        job, worker = self.job, self.worker
        rows = await asyncio.to_thread(worker.registry.embeddings, examples)
        metrics = await judge(worker, self.material, self.progress, file, examples, held)
        if not await asyncio.to_thread(self.trainings.claim, job.id, "publish"):
            await asyncio.to_thread(self.trainings.cancel, job.id)  # in case the canceller died half-way
            raise Conflict("The training was cancelled.")

        def change(snapshot: Snapshot) -> Snapshot:
            self.trainings.store.guard()
            worker.registry.add_examples(rows, examples.gap)  # a purge may have taken the same file from another name
            weights = worker.registry.add_weights(replace(file, metrics=metrics))
            passed, _ = verdict(metrics)
            return snapshot.with_version(job.name, job.form, weights, examples, metrics, job.id, activate=passed)

        await worker.publisher.publish(job.id, job.name, change, Lane.TRAINING)

    def _outcome(self, snapshot: Snapshot) -> Training:
        name, version = self.job.name, snapshot.made_by(self.job.name, self.job.id)
        assert version
        passed, reason = verdict(version.metrics)
        if passed:
            detail = f"{name}@{version.version} is active. {reason}"
            for warning in snapshot.warnings(name):
                self.progress.warn(warning)
        else:
            override = f"`evermask modules activate {name} {version.version}` serves it all the same."
            detail = f"{name}@{version.version} is stored, but not active. {reason} {override}"
        outcome = {"version": version.version, "activated": passed, "metrics": version.metrics}
        return self.progress.training.ended("finished", detail, **outcome)
