"""A stand-in for `vllm serve`. It takes vLLM's flags, works its ranks out from them alone, and
forms real gloo groups. Each worker prints the devices that it met in each, as HOST/DEVICE.

HOST is STAND_IN_HOST, which the test sets: it serves only to name the devices.
"""

import argparse
import json
import multiprocessing
import os
import socket
import sys

import torch
import torch.distributed as dist


def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("model")
    for size in ("tensor", "pipeline", "data", "prefill-context", "decode-context"):
        parser.add_argument(f"--{size}-parallel-size", type=int, default=1)
    for name in ("size-local", "start-rank", "rank"):
        parser.add_argument(f"--data-parallel-{name}", type=int)
    for name in ("enable-expert-parallel", "headless"):
        parser.add_argument(f"--{name}", action="store_true")
    for name in ("hybrid", "external"):
        parser.add_argument(f"--data-parallel-{name}-lb", action="store_true")
    defaults = {"nnodes": 1, "node-rank": 0, "master-port": 29501, "data-parallel-rpc-port": 29550}
    for name, default in (defaults | {"port": 8000}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--master-addr", default="127.0.0.1")
    parser.add_argument("--data-parallel-address")
    return parser.parse_args()


def own_ranks(args, replica):
    if args.nnodes > 1:
        share, left = divmod(replica * args.data_parallel_size, args.nnodes)
        assert left == 0
        return range(args.node_rank * share, (args.node_rank + 1) * share)
    if args.data_parallel_rank is not None:
        first, count = args.data_parallel_rank, 1
    else:
        first = args.data_parallel_start_rank or 0
        count = args.data_parallel_size_local or args.data_parallel_size
    return range(first * replica, (first + count) * replica)


def meeting_place(args):
    if args.nnodes > 1:
        return args.master_addr, args.master_port
    if args.data_parallel_address:
        return args.data_parallel_address, args.data_parallel_rpc_port
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()


def work(args, grid, place, rank, device, out):
    dist.init_process_group(
        "gloo", init_method="tcp://{}:{}".format(*place), rank=rank, world_size=grid.numel()
    )
    dp, pp, _, tp = grid.shape
    axes = {
        "tp": grid.reshape(-1, tp),
        "pp": grid.transpose(1, 3).reshape(-1, pp),
        "dp": grid.transpose(0, 3).reshape(-1, dp),
        "ep": grid.transpose(0, 1).reshape(pp if args.enable_expert_parallel else grid.numel(), -1),
    }
    met = {"device": device, "headless": args.headless, "port": args.port}
    for name, ranks in axes.items():
        group, _ = dist.new_subgroups_by_enumeration(ranks.tolist())
        met[name] = [None] * group.size()
        dist.all_gather_object(met[name], device, group=group)
    os.write(out, json.dumps(met).encode() + b"\n")
    dist.barrier()
    dist.destroy_process_group()


def main():
    args = parse()
    out = os.dup(1)
    os.dup2(2, 1)  # gloo greets on standard output
    sizes = ("data", "pipeline", "prefill_context", "tensor")
    shape = torch.Size(getattr(args, f"{name}_parallel_size") for name in sizes)
    grid = torch.arange(shape.numel()).reshape(shape)
    devices = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    place, host = meeting_place(args), os.environ["STAND_IN_HOST"]
    workers = [
        multiprocessing.get_context("fork").Process(
            target=work, args=(args, grid, place, rank, f"{host}/{device}", out)
        )
        for rank, device in zip(own_ranks(args, grid[0].numel()), devices, strict=True)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main()
