"""One training step of tiny third-party models matches the CPU, with no fallback."""

import copy

import diffusers
import pytest
import torch
import transformers as hf

from tests.support import on_npu

pytestmark = pytest.mark.filterwarnings("ignore")

LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VOCABULARY = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
ENCODER_DECODER = {"d_model": 32} | {
    f"{stack}_{key}": value
    for stack in ("encoder", "decoder")
    for key, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 48}.items()
}
AUDIO_FRONTEND = {
    "conv_dim": (8, 8),
    "conv_stride": (4, 2),
    "conv_kernel": (8, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
STAGES = ["stage1", "stage2", "stage3", "stage4"]


def backbone(stages):
    return hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 32, 32], depths=[1] * 4, out_features=stages
    )


def tokens(length=12):
    return torch.randint(3, 64, (2, length))


def text():
    ids = tokens(16)
    return {"input_ids": ids, "labels": ids}


def images(**more):
    return {"pixel_values": torch.randn(2, 3, 64, 64)} | more


def classes():
    return images(labels=torch.tensor([0, 1]))


def boxes():
    return images(
        labels=[
            {"class_labels": torch.tensor([0, 1]), "boxes": torch.rand(2, 4) / 2 + 0.2}
            for _ in range(2)
        ]
    )


def regions():
    return images(labels=torch.randint(2, (2, 64, 64)))


def speech():
    return {"input_values": torch.randn(2, 400), "labels": tokens(6)}


def from_hf(factory, kind, batch, **settings):
    return lambda: (factory.from_config(hf.AutoConfig.for_model(kind, **settings)), batch())


def noisy(*shape, **more):
    return {"sample": torch.randn(shape), "timestep": torch.tensor([3, 500])} | more


DETECT, SEGMENT = hf.AutoModelForObjectDetection, hf.AutoModelForSemanticSegmentation
CLASSIFY, SPEECH_TO_TEXT = hf.AutoModelForImageClassification, hf.AutoModelForSpeechSeq2Seq
CAUSAL_LM, MASKED_LM = hf.AutoModelForCausalLM, hf.AutoModelForMaskedLM

MODELS = {
    "detr": from_hf(
        DETECT,
        "detr",
        boxes,
        backbone_config=backbone(STAGES[3:]),
        num_queries=5,
        **ENCODER_DECODER,
    ),
    "deformable_detr": from_hf(
        DETECT,
        "deformable_detr",
        boxes,
        backbone_config=backbone(STAGES[1:]),
        num_queries=5,
        **ENCODER_DECODER,
    ),
    "yolos": from_hf(DETECT, "yolos", boxes, image_size=[96, 80], num_detection_tokens=5, **LAYERS),
    "segformer": from_hf(
        SEGMENT,
        "segformer",
        regions,
        hidden_sizes=[8, 16, 20, 32],
        depths=[1] * 4,
        decoder_hidden_size=16,
    ),
    "upernet": from_hf(
        SEGMENT,
        "upernet",
        regions,
        backbone_config=backbone(STAGES),
        hidden_size=16,
        auxiliary_in_channels=32,
        auxiliary_channels=8,
    ),
    "swin": from_hf(
        CLASSIFY,
        "swin",
        classes,
        image_size=64,
        embed_dim=8,
        depths=[2, 2],
        num_heads=[2, 2],
        window_size=4,
    ),
    "convnextv2": from_hf(
        CLASSIFY, "convnextv2", classes, hidden_sizes=[8, 16, 16, 32], depths=[1] * 4
    ),
    "mobilenet_v2": from_hf(CLASSIFY, "mobilenet_v2", classes, depth_multiplier=0.25),
    "wav2vec2": from_hf(
        hf.AutoModelForCTC, "wav2vec2", speech, **VOCABULARY, **LAYERS, **AUDIO_FRONTEND
    ),
    "wav2vec2_conformer": from_hf(
        hf.AutoModelForCTC, "wav2vec2-conformer", speech, **VOCABULARY, **LAYERS, **AUDIO_FRONTEND
    ),
    "wavlm": from_hf(hf.AutoModelForCTC, "wavlm", speech, **VOCABULARY, **LAYERS, **AUDIO_FRONTEND),
    "speech_to_text": from_hf(
        SPEECH_TO_TEXT,
        "speech_to_text",
        lambda: {"input_features": torch.randn(2, 40, 80), "labels": tokens()},
        conv_channels=16,
        **VOCABULARY,
        **ENCODER_DECODER,
    ),
    "mamba": from_hf(
        CAUSAL_LM, "mamba", text, hidden_size=32, num_hidden_layers=2, state_size=4, **VOCABULARY
    ),
    "mamba2": from_hf(
        CAUSAL_LM,
        "mamba2",
        text,
        hidden_size=32,
        num_hidden_layers=2,
        state_size=4,
        num_heads=4,
        head_dim=16,
        n_groups=1,
        chunk_size=8,
        **VOCABULARY,
    ),
    "rwkv": from_hf(
        CAUSAL_LM,
        "rwkv",
        text,
        hidden_size=32,
        num_hidden_layers=2,
        rescale_every=0,
        use_cache=False,
        **VOCABULARY,
    ),
    "qwen3_next": from_hf(
        CAUSAL_LM,
        "qwen3_next",
        text,
        **VOCABULARY,
        **LAYERS,
        num_key_value_heads=1,
        head_dim=16,
        layer_types=["linear_attention", "full_attention"],
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
        num_experts=4,
        num_experts_per_tok=2,
        moe_intermediate_size=16,
        shared_expert_intermediate_size=16,
    ),
    "fnet": from_hf(
        MASKED_LM,
        "fnet",
        text,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        **VOCABULARY,
    ),
    "longformer": from_hf(
        MASKED_LM, "longformer", text, attention_window=4, **VOCABULARY, **LAYERS
    ),
    "deberta_v2": from_hf(
        MASKED_LM,
        "deberta-v2",
        text,
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
        **VOCABULARY,
        **LAYERS,
    ),
    "stable_diffusion_unet": lambda: (
        diffusers.UNet2DConditionModel(
            block_out_channels=(8, 16),
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            layers_per_block=1,
            cross_attention_dim=8,
            attention_head_dim=2,
            norm_num_groups=4,
        ),
        noisy(2, 4, 16, 16, encoder_hidden_states=torch.randn(2, 5, 8)),
    ),
    "video_autoencoder": lambda: (
        diffusers.AutoencoderKLWan(base_dim=4, z_dim=4, dim_mult=[1, 1, 1, 1], num_res_blocks=1),
        {"sample": torch.randn(1, 3, 5, 16, 16)},
    ),
    "flux": lambda: (
        diffusers.FluxTransformer2DModel(
            in_channels=4,
            num_layers=1,
            num_single_layers=1,
            attention_head_dim=16,
            num_attention_heads=2,
            joint_attention_dim=8,
            pooled_projection_dim=8,
            axes_dims_rope=(4, 4, 8),
        ),
        {
            "hidden_states": torch.randn(2, 16, 4),
            "encoder_hidden_states": torch.randn(2, 5, 8),
            "pooled_projections": torch.randn(2, 8),
            "timestep": torch.rand(2),
            "img_ids": torch.randn(16, 3),
            "txt_ids": torch.randn(5, 3),
        },
    ),
}


def step(model, batch):
    """Return the loss, the gradients and the change of the weights."""
    before = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    output = model(**batch)
    loss = output.loss if "labels" in batch else output.sample.square().mean()
    loss.backward()
    grads = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9).step()
    change = torch.cat([p.flatten() for p in model.parameters()]) - before
    return [tensor.detach().cpu() for tensor in (loss, grads, change)]


@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_matches_the_cpu(name, monkeypatch):
    monkeypatch.setattr(torch.npu.conv, "allow_hf32", False)
    model, batch = MODELS[name]()
    for module in model.modules():  # dropout would differ, since the devices have different RNGs
        module.training = isinstance(module, torch.nn.modules.batchnorm._BatchNorm)
    got = step(copy.deepcopy(model).npu(), on_npu(batch))
    for ours, theirs in zip(got, step(model, batch), strict=True):
        assert (ours - theirs).norm() < 2e-3 * theirs.norm()
