"""Serve a pretrained Llama as inference engines do on Ascend.

The weights are int8, and activations are quantized to int8 per token (W8A8). The KV cache is paged.
A request joins the batch as soon as a row is free (continuous batching), and each decode step
replays one NPUGraph.
"""

import argparse
from collections import deque
from dataclasses import dataclass, field

import torch
import transformers as hf

import torch_npu

DTYPE = torch.bfloat16
PAGE_SIZE = 128  # In tokens.
PAGES_PER_REQUEST = 4
QUESTIONS = [
    "What is the capital of France?",
    "Name the largest planet of the solar system.",
    "Who wrote Romeo and Juliet?",
]


class Int8Linear:
    """One W8A8 matmul that computes several linear layers with the same input."""

    def __init__(self, *layers: torch.nn.Linear) -> None:
        weight = torch.cat([layer.weight for layer in layers]).to("npu", DTYPE)
        self.weight, self.scale = torch_npu.npu_dynamic_quant(weight)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        x, scale = torch_npu.npu_dynamic_quant(x)
        return torch_npu.npu_quant_matmul(
            x, self.weight.t(), self.scale, pertoken_scale=scale, output_dtype=DTYPE
        )


@dataclass
class Batch:
    """The tokens of one step, and their slots in the KV cache. A slot of -1 stores nothing."""

    tokens: torch.Tensor
    positions: torch.Tensor
    slots: torch.Tensor
    page_table: torch.Tensor | None = None  # None in the prefill, which does not read the cache.
    lengths: list[int] | None = None


class Layer:
    def __init__(self, source, config, pages: int) -> None:
        attention, mlp = source.self_attn, source.mlp
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_dim, self.epsilon = attention.head_dim, config.rms_norm_eps
        self.norms = [
            norm.weight.to("npu", DTYPE)
            for norm in (source.input_layernorm, source.post_attention_layernorm)
        ]
        self.qkv = Int8Linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self.o_proj = Int8Linear(attention.o_proj)
        self.up, self.down = Int8Linear(mlp.gate_proj, mlp.up_proj), Int8Linear(mlp.down_proj)
        self.kv_cache = torch.zeros(
            2, pages, PAGE_SIZE, self.kv_heads, self.head_dim, dtype=DTYPE, device="npu"
        )

    def attend(self, x, cos, sin, batch: Batch) -> torch.Tensor:
        heads = self.qkv(x).unflatten(1, (-1, self.head_dim))
        query, key, value = heads.split([self.heads, self.kv_heads, self.kv_heads], 1)
        query, key = (torch_npu.npu_rotary_mul(part, cos, sin) for part in (query, key))
        torch_npu.npu_scatter_pa_kv_cache(
            key, value, *self.kv_cache, batch.slots, cache_mode="Norm"
        )
        if batch.page_table is None:
            operands = [part.flatten(1)[None] for part in (query, key, value)]
            causal_mask = torch.ones(len(x), len(x), dtype=torch.bool, device="npu").triu(1)
            options = {"atten_mask": causal_mask}
        else:
            operands = [query.flatten(1)[:, None], *self.kv_cache.flatten(3)]
            options = {
                "block_table": batch.page_table,
                "block_size": PAGE_SIZE,
                "actual_seq_lengths_kv": batch.lengths,
            }
        out, _ = torch_npu.npu_fused_infer_attention_score(
            *operands,
            num_heads=self.heads,
            num_key_value_heads=self.kv_heads,
            scale=self.head_dim**-0.5,
            **options,
        )
        return self.o_proj(out.flatten(0, 1))

    def __call__(self, x, residual, cos, sin, batch: Batch):
        x, _, residual = torch_npu.npu_add_rms_norm(x, residual, self.norms[0], self.epsilon)
        x = self.attend(x, cos, sin, batch)
        x, _, residual = torch_npu.npu_add_rms_norm(x, residual, self.norms[1], self.epsilon)
        return self.down(torch_npu.npu_swiglu(self.up(x))), residual


class Model:
    def __init__(self, source, pages: int) -> None:
        body = source.model
        self.layers = [Layer(layer, source.config, pages) for layer in body.layers]
        self.embedding = body.embed_tokens.weight.to("npu", DTYPE)
        self.norm, self.head = body.norm.weight.to("npu", DTYPE), Int8Linear(source.lm_head)
        angles = body.rotary_emb(torch.zeros(1), torch.arange(PAGE_SIZE * PAGES_PER_REQUEST)[None])
        self.angles = torch.cat(angles).to("npu", DTYPE)

    def next_tokens(self, batch: Batch) -> torch.Tensor:
        x = self.embedding.index_select(0, batch.tokens)
        residual = torch.zeros_like(x)
        cos, sin = self.angles.index_select(1, batch.positions).unsqueeze(2)
        for layer in self.layers:
            x, residual = layer(x, residual, cos, sin, batch)
        x = torch_npu.npu_add_rms_norm(x, residual, self.norm, self.layers[0].epsilon)[0]
        return self.head(x[-1:] if batch.page_table is None else x).argmax(1)


@dataclass
class Request:
    tokens: list[int]
    limit: int  # The most tokens of the prompt and the answer together.
    pages: list[int] = field(default_factory=list)


class Server:
    def __init__(self, source, max_batch: int, stop_token: int) -> None:
        self.stop_token = stop_token
        self.free_pages = list(range(max_batch * PAGES_PER_REQUEST))
        self.model = Model(source, len(self.free_pages))
        self.running: list[Request | None] = [None] * max_batch
        # The graph reads these tensors, so each step overwrites them.
        self.inputs = torch.tensor([[0, 0, -1, *[0] * PAGES_PER_REQUEST]] * max_batch).int().npu()
        self.graph = torch.npu.NPUGraph()
        with torch.npu.graph(self.graph, auto_dispatch_capture=True):
            columns = self.inputs[:, :3].t().contiguous()
            self.outputs = self.model.next_tokens(
                Batch(*columns, self.inputs[:, 3:].contiguous(), [1] * max_batch)
            )

    def slot(self, request: Request, position: int) -> int:
        if position // PAGE_SIZE == len(request.pages):
            request.pages.append(self.free_pages.pop())
        return request.pages[position // PAGE_SIZE] * PAGE_SIZE + position % PAGE_SIZE

    def prefill(self, request: Request) -> None:
        positions = list(range(len(request.tokens)))
        columns = [request.tokens, positions, [self.slot(request, i) for i in positions]]
        request.tokens += self.model.next_tokens(Batch(*torch.tensor(columns).int().npu())).tolist()

    def step(self) -> None:
        rows, lengths = [], []
        for request in self.running:
            position = len(request.tokens) - 1 if request else 0
            row = (
                [request.tokens[-1], position, self.slot(request, position), *request.pages]
                if request
                else [0, 0, -1]
            )
            rows.append(row + [0] * (self.inputs.shape[1] - len(row)))
            lengths.append(position + 1)
        self.inputs.copy_(torch.tensor(rows))
        self.graph.update(cpu_update_input=[{"actual_seq_lengths_kv": lengths}])
        self.graph.replay()
        for request, token in zip(self.running, self.outputs.tolist(), strict=True):
            if request:
                request.tokens.append(token)

    def is_done(self, request: Request) -> bool:
        return request.tokens[-1] == self.stop_token or len(request.tokens) >= request.limit

    def serve(self, requests: list[Request]) -> None:
        waiting = deque(requests)
        while True:
            for row, request in enumerate(self.running):
                while (request is None and waiting) or (request and self.is_done(request)):
                    self.free_pages += request.pages if request else []
                    request = self.running[row] = waiting.popleft() if waiting else None
                    if request:
                        self.prefill(request)
            if not any(self.running):
                return
            self.step()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=24, help="the longest answer")
    args = parser.parse_args()

    tokenizer = hf.AutoTokenizer.from_pretrained(args.model)
    source = hf.AutoModelForCausalLM.from_pretrained(args.model)
    if source.config.model_type != "llama" or any("bias" in name for name in source.state_dict()):
        parser.error("the model must be a Llama without biases")
    chats = [[{"role": "user", "content": question}] for question in args.questions]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    requests = [Request(list(prompt), len(prompt) + args.tokens) for prompt in prompts]
    if max(request.limit for request in requests) > PAGE_SIZE * PAGES_PER_REQUEST:
        parser.error(f"a question and its answer may have {PAGE_SIZE * PAGES_PER_REQUEST} tokens")

    Server(source, args.batch, tokenizer.eos_token_id).serve(requests)
    for question, prompt, request in zip(args.questions, prompts, requests, strict=True):
        print(question, tokenizer.decode(request.tokens[len(prompt) :], skip_special_tokens=True))


if __name__ == "__main__":
    main()
