"""Writes models/defaults.json: what transformers takes for the keys that a config.json leaves out.

python -m scripts.record_model_defaults
"""

import json
from pathlib import Path

from llm_operator.models import families
from tests.models.peer import ask_transformers

FILE = Path(families.__file__).with_name("defaults.json")
ONLY_IN_SERVERS = {"kimi_k2", "kimi_k3"}
# Those that the package `models` reads.
KEYS = """
    alignment_intermediate_size d_ff d_kv d_model decoder_attention_heads decoder_ffn_dim decoder_layers
    decoder_sparse_step deepstack_visual_indexes depth downsample_factor embed_dim encoder_ffn_dim encoder_layers
    feed_forward_proj ffn_dim first_k_dense_replace head_dim hidden_size image_size interleave_moe_layer_step
    intermediate_size intermediate_size_mlp kv_lora_rank max_position_embeddings moe_intermediate_size multi_query
    n_embd n_head n_layer n_positions n_routed_experts n_shared_experts num_attention_heads num_experts
    num_experts_per_tok num_heads num_hidden_layers num_key_value_heads num_layers num_local_experts
    num_position_embeddings patch_size projector_input_dim projector_output_dim q_lora_rank qk_nope_head_dim
    qk_rope_head_dim scale_factor shared_expert_intermediate_size sliding_window spatial_merge_size
    temporal_patch_size tie_word_embeddings use_sliding_window v_head_dim vision_output_dim vocab_size
    attention_chunk_size conv_kernel dense_intermediate_size enable_moe_block hc_mult hidden_size_per_layer_input
    index_head_dim index_n_heads index_topk linear_conv_kernel_dim linear_key_head_dim linear_num_key_heads
    linear_num_value_heads linear_value_head_dim mamba_head_dim mamba_num_heads moe_shared_expert_intermediate_size
    n_groups o_groups o_lora_rank position_embedding_size shared_intermediate_size ssm_state_size
"""


def render() -> str:
    towers = {model.tower for model in families.IMAGE_MODELS.values()}
    model_types = sorted((families.MODEL_TYPES | towers) - ONLY_IN_SERVERS)
    found = ask_transformers("defaults", model_types)
    wanted = KEYS.split()
    lines = (
        f'  "{name}": {json.dumps({key: values[key] for key in wanted if key in values})}'
        for name, values in zip(model_types, found, strict=True)
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    FILE.write_text(render())
