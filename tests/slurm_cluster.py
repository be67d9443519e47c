"""A real Slurm of two nodes on this host, in a network namespace of its own. It needs root."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
from jobs import ROOT, until

_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmctldPidFile={folder}/controller.pid
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=8000 Gres=gpu:2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes=n1,n2 Default=YES PriorityTier=1
PartitionName=graceful Nodes=n1,n2 PriorityTier=1 PreemptMode=CANCEL GraceTime=60
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self._daemons = folder, []
        self.environment = os.environ | {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }

    def start(self):
        folder = self.folder
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(_CONFIG.format(host=host, folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        for name in ("gpu0", "gpu1"):
            (folder / name).touch()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)

        # Slurm cannot resolve 127.0.0.1 unless the host has a second address.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec sleep infinity"
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", network], stdout=subprocess.PIPE, env=self.environment
        )
        self._daemons.append(holder)
        assert holder.stdout.readline() == b"up\n"
        self._enter = ["nsenter", f"--target={holder.pid}", "--net"]
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self._serve("munged", "-F", "-f", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items()))
        until((folder / "munge.socket").exists, self.logs, seconds=30)
        self._serve("slurmctld", "-D", "-c")
        for node in ("n1", "n2"):
            self._serve("slurmd", "-D", "-N", node)
        until(lambda: self("sinfo", "-h", "-p", "main", "-o", "%t %D") == "idle 2", self.logs, 90, 0.5)

    def _serve(self, *command):
        with (self.folder / "daemons.log").open("a") as log:
            self._daemons.append(
                subprocess.Popen([*self._enter, *command], env=self.environment, stdout=log, stderr=log)
            )

    def logs(self):
        return "\n".join(f"== {path.name}\n{path.read_text()[-6000:]}" for path in self.folder.glob("*.log"))

    def __call__(self, *command, **environment):
        result = subprocess.run(
            [*self._enter, *map(str, command)],
            env=self.environment | environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def submit(self, *arguments, **environment):
        return self("sbatch", "--parsable", f"--output={self.folder}/%j.log", *arguments, **environment)

    def output(self, job):
        return (self.folder / f"{job}.log").read_text()

    def states(self, job):
        return self("squeue", "-h", "-r", "-t", "all", "-j", job, "-o", "%T").split()

    def wait(self, job):
        """The final state of each of the job's tasks."""
        going = {"PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "REQUEUED"}
        until(lambda: not going.intersection(self.states(job)), self.logs, seconds=900, pause=1)
        return self.states(job)

    def stop(self):
        # Job steps detach from their daemons, but all share the namespace.
        namespace = Path(f"/proc/{self._daemons[0].pid}/ns/net").readlink()
        assert namespace != Path("/proc/self/ns/net").readlink()
        for process in psutil.process_iter():
            try:
                if Path(f"/proc/{process.pid}/ns/net").readlink() == namespace:
                    process.kill()
            except (OSError, psutil.Error):
                continue
        for daemon in self._daemons:
            daemon.wait()
