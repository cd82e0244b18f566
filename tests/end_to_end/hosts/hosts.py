"""Several hosts on this machine: network namespaces on one bridge, each with its own hostname.

They lie inside namespaces of the test's own, so they need no root, and no traffic can leave. They
share the file system, and one set of process ids that is not the test's.

    with Hosts(tmp_path) as hosts:
        job = hosts.torchrun("train.py", ranks_per_host=2)
        hosts.cut(1)
        hosts.restore(1)
        output = job.wait()
"""

import itertools
import os
import shlex
import subprocess
import sys
from pathlib import Path

from launching import MPIRUN

HERE = Path(__file__).parent
PATIENCE = 300


class Job:
    """Processes that were started together, and write to one file."""

    def __init__(self, processes, log):
        self._processes = processes
        self._log = log

    def output(self):
        """So far."""
        return self._log.read_text(errors="replace")

    def running(self):
        return any(process.poll() is None for process in self._processes)

    def wait(self, succeeds=True):
        """Returns the output. With `succeeds=None` any status will do."""
        try:
            statuses = [process.wait(PATIENCE) for process in self._processes]
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the job hangs:\n{self.output()}") from None
        assert succeeds in (None, not any(statuses)), self.output()
        return self.output()


class Hosts:
    """Host i is `node<i>`, at 10.77.0.<i + 1> on eth0. To itself its name is 127.0.1.1.

    Commands run in `folder`, and their keyword arguments are variables. Leaving the `with` block
    ends every process on the hosts, and so does the death of the test.
    """

    def __init__(self, folder, count=2):
        self.names = [f"node{i}" for i in range(count)]
        self._folder = Path(folder)
        self._state = self._folder / "hosts"
        self._state.mkdir()
        self._numbers = itertools.count()
        self._started = []
        self._environment = {
            **{k: v for k, v in os.environ.items() if not k.endswith("_SOCKET_IFNAME")},
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RANKMETER_HOSTS": str(self._state),
            "TMPDIR": "/dev/shm",  # Launchers name their files after hosts and process ids.
            "OMPI_MCA_plm_rsh_agent": str(HERE / "enter.sh"),
            "PRTE_MCA_plm_ssh_agent": str(HERE / "enter.sh"),
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_btl_tcp_if_include": "eth0",
            "OMPI_MCA_oob_tcp_if_include": "eth0",
        }

    def __enter__(self):
        namespaces = "--map-root-user --net --mount --pid --mount-proc --fork --kill-child"
        network = [sys.executable, HERE / "network.py", self._state, *self.names]
        self._outer = subprocess.Popen(
            ["unshare", *namespaces.split(), *network],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._outer.stdout.readline() != b"ready\n":
            self.__exit__()
            raise RuntimeError("cannot make hosts; that needs util-linux and user namespaces")
        return self

    def __exit__(self, *_):
        self._outer.stdin.close()
        self._outer.stdout.close()
        for process in *self._started, self._outer:
            process.wait()

    def start(self, host, *command, **variables):
        """Starts a command on the host of that number."""
        return self._start([(host, command)], variables)

    def torchrun(self, *command, ranks_per_host=1, restarts=0, **variables):
        """One agent on each host. Ranks are in the order of hosts, and the first has the store."""
        options = ["--nnodes", len(self.names), "--nproc-per-node", ranks_per_host]
        options += ["--master-addr", self.names[0], "--master-port", 29500 + next(self._numbers)]
        options += ["--max-restarts", restarts]
        if not str(command[0]).endswith(".py"):
            options.append("--no-python")
        agents = range(len(self.names))
        return self._start(
            [(i, ["torchrun", *options, "--node-rank", i, "--", *command]) for i in agents],
            variables,
        )

    def mpirun(self, *command, ranks_per_host=1, **variables):
        """launch/mpirun.sh, on the first host. Ranks are in the order of hosts."""
        hosts = ",".join(self.names)
        return self.start(
            0, MPIRUN, *command, HOSTS=hosts, RANKS_PER_NODE=ranks_per_host, **variables
        )

    def cut(self, host):
        """From now on the host's packets vanish, and nobody is told."""
        self._tell_network("cut", host)

    def restore(self, host):
        self._tell_network("restore", host)

    def signal(self, process, number):
        """`process` is what `os.getpid()` gives on any of the hosts."""
        kill = self._outside_hosts("bash", "-c", f"kill -n {int(number)} {int(process)}")
        subprocess.run(kill, env=self._environment, check=True)

    def _tell_network(self, order, host):
        self._outer.stdin.write(f"{order} {self.names[host]}\n".encode())
        self._outer.stdin.flush()
        assert self._outer.stdout.readline() == b"ready\n"

    def _outside_hosts(self, *command):
        spaces = f"/proc/{self._outer.pid}/ns"
        enter = [f"--user={spaces}/user", f"--net={spaces}/net", f"--mount={spaces}/mnt"]
        enter += [f"--pid={spaces}/pid_for_children", "--preserve-credentials"]
        # nsenter stops for good when its own child is stopped, so a shell stays between them.
        shell = ["sh", "-c", 'cd "$0" && "$@"; exit', self._folder]
        return ["nsenter", *enter, *shell, *command]

    def _start(self, commands, variables):
        log = self._state / f"job-{next(self._numbers)}.log"
        environment = self._environment | {name: str(value) for name, value in variables.items()}
        processes = []
        with log.open("a") as output:
            for host, command in commands:
                line = "exec " + shlex.join(map(str, command))
                processes.append(
                    subprocess.Popen(
                        self._outside_hosts(HERE / "enter.sh", self.names[host], line),
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                    )
                )
        self._started += processes
        return Job(processes, log)
