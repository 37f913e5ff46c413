import signal

from pytest_gpuaccept.system.signals import handle_signals


def test_an_ignored_signal_stays_ignored_and_the_others_are_restored():
    before, caught = signal.getsignal(signal.SIGTERM), []
    with handle_signals(signal.SIG_IGN, [signal.SIGHUP]), handle_signals(lambda number, _: caught.append(number)):
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
    assert (caught, signal.getsignal(signal.SIGTERM)) == ([signal.SIGTERM], before)
