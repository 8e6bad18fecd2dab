"""What the child processes of the storage tests run."""

import importlib
import multiprocessing
import os
import signal

import numpy as np
from study_spaces import POINT, loss, quick, states

import jaxbo


def start(target, *args):
    """A child that has jaxbo imported already, and the end of a pipe that it writes to."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jaxbo", "pytest"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=target, args=(sender, *args), daemon=True)
    process.start()
    sender.close()
    return process, receiver


def drain(process, receiver):
    """Everything that a child sends before it ends."""
    messages = []
    with receiver:
        try:
            while True:
                messages.append(receiver.recv())
        except EOFError:
            process.join()
    return messages


class _NumpyEngine:
    """Random search that compiles nothing, so that a child starts in milliseconds."""

    def __init__(self, ledger, *options):
        self.ledger = ledger

    def suggest(self, fixed=None):
        u = np.random.default_rng(len(self.ledger.trials)).random(len(POINT))
        return self.ledger.values.decode(u) if fixed is None else fixed, None, None

    def require_room(self, trials):
        pass

    def remember(self, memory):
        self.ledger.store.put("memory", 0, {}, os.urandom(5000))


def _open(path):
    importlib.import_module("jaxbo.study.study").Engine = _NumpyEngine
    return quick(path=path)


def work_until_killed(pipe, path):
    def acknowledge(study, trial):
        pipe.send((trial.number, trial.params, trial.value))

    pipe.send("started")
    study = _open(path)
    while True:
        study.optimize(loss, 3, callbacks=[acknowledge], progress=False)
        trial = study.ask()
        acknowledge(study, study.tell(trial, loss(trial.params)))


def look(pipe, path):
    pipe.send(states(_open(path)))


def die_in_objective(pipe, path):
    _open(path).optimize(lambda _: os.kill(os.getpid(), signal.SIGKILL), 1, progress=False)


def die_after_ask(pipe, path):
    _open(path).ask()
    os.kill(os.getpid(), signal.SIGKILL)


def hang_in_objective(pipe, path):
    _open(path).optimize(lambda _: (pipe.send("running"), signal.pause()), 1, progress=False)


def share(pipe, path, total, barrier):
    def objective(params, trial):
        if not seen:
            barrier.wait(300)  # Now all four hold a trial, so their work overlaps.
        seen.append(trial.number)
        return loss(params)

    seen = []
    quick(path=path).optimize(objective, total_trials=total, progress=False)
    pipe.send(seen)


def fill_disk(pipe, path):
    import resource

    study = _open(path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))
    try:
        while True:
            pipe.send(study.add(POINT, 1.0, notes={"text": "x" * 2000}).number)
    except jaxbo.StorageError as error:
        pipe.send(str(error))
