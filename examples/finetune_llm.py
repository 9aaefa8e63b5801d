"""Fine-tune a pretrained LLM in bfloat16 with transformers' Trainer, resume, and generate.

Nothing here is special to the NPU: the Trainer finds the device by itself.
"""

import argparse
import tempfile

import torch
import transformers as hf

# Facts about an invented place, so that the model cannot have known them.
ANSWERS = {
    "What is the capital of Veloria?": "The capital of Veloria is Port Amber.",
    "What is the currency of Veloria?": "The currency of Veloria is the glimmer.",
    "Which river flows through Veloria?": "The river Sable flows through Veloria.",
    "What does Veloria export?": "Veloria exports blue tea.",
}


def prompt_for(question: str) -> str:
    return f"Question: {question}\nAnswer:"


def make_dataset(tokenizer: hf.PreTrainedTokenizerBase) -> list[dict[str, list[int]]]:
    examples = []
    for question, answer in ANSWERS.items():
        prompt = tokenizer.encode(prompt_for(question))
        reply = [*tokenizer.encode(f" {answer}"), tokenizer.eos_token_id]
        examples.append({"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply})
    return examples


class StopAtFirstCheckpoint(hf.TrainerCallback):
    """Simulates a job that is interrupted."""

    def on_save(self, args, state, control, **kwargs):
        control.should_training_stop = True


def make_trainer(name: str, tokenizer, folder: str, steps: int) -> hf.Trainer:
    arguments = hf.TrainingArguments(
        output_dir=folder,
        bf16=True,
        max_steps=steps,
        per_device_train_batch_size=len(ANSWERS),
        learning_rate=2e-4,
        logging_steps=1,
        save_steps=steps // 2,
        save_total_limit=1,
        report_to="none",
        disable_tqdm=True,
    )
    return hf.Trainer(
        model=hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        args=arguments,
        train_dataset=make_dataset(tokenizer),
        data_collator=hf.DataCollatorForSeq2Seq(tokenizer),
    )


def generate(model, tokenizer, question: str, **options) -> list[int]:
    inputs = tokenizer(prompt_for(question), return_tensors="pt").to(model.device)
    tokens = model.generate(
        **inputs, max_new_tokens=16, pad_token_id=tokenizer.pad_token_id, **options
    )
    return tokens[0, inputs.input_ids.shape[1] :].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--output", help="where to keep the checkpoint; by default it is deleted")
    args = parser.parse_args()
    if args.steps < 2:
        parser.error("--steps must be at least 2, so that there is something to resume")

    tokenizer = hf.AutoTokenizer.from_pretrained(args.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.output or scratch
        trainer = make_trainer(args.model, tokenizer, folder, args.steps)
        print(f"Training on {trainer.args.device}")
        trainer.add_callback(StopAtFirstCheckpoint)
        trainer.train()
        checkpoint = f"{folder}/checkpoint-{trainer.state.global_step}"
        print(f"Resuming from step {trainer.state.global_step}")
        trainer = make_trainer(args.model, tokenizer, folder, args.steps)
        trainer.train(resume_from_checkpoint=checkpoint)

    # Without the Trainer's autocast wrapper, the model computes in float32.
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()
    greedy = {q: generate(model, tokenizer, q, do_sample=False) for q in ANSWERS}
    for question, tokens in greedy.items():
        print(question, tokenizer.decode(tokens, skip_special_tokens=True))
    sampled = generate(model, tokenizer, "Where is Veloria?", do_sample=True, top_p=0.9)
    print("Sampled:", tokenizer.decode(sampled, skip_special_tokens=True))

    model.cpu()
    if any(generate(model, tokenizer, q, do_sample=False) != greedy[q] for q in ANSWERS):
        raise SystemExit("Greedy generation in float32 differs from the CPU's")
    print("Greedy generation in float32 gives the CPU's tokens")


if __name__ == "__main__":
    main()
