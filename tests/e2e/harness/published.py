"""The config.json of real models, from their published figures."""


def published(model_type, class_name, layers, hidden, mlp, heads, kv_heads, vocabulary, **more):
    return {
        "architectures": [f"{class_name}ForCausalLM"],
        "model_type": model_type,
        "torch_dtype": "bfloat16",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        **more,
    }


LLAMA_8B = published("llama", "Llama", 32, 4096, 14336, 32, 8, 128256)
LLAMA_405B = published("llama", "Llama", 126, 16384, 53248, 128, 8, 128256)
QWEN_7B = published("qwen2", "Qwen2", 28, 3584, 18944, 28, 4, 152064)
MIXTRAL = published("mixtral", "Mixtral", 32, 4096, 14336, 32, 8, 32000, num_local_experts=8)
QWEN_235B = published("qwen3_moe", "Qwen3Moe", 94, 4096, 12288, 64, 4, 151936) | {
    "head_dim": 128,
    "num_experts": 128,
    "moe_intermediate_size": 1536,
}
DEEPSEEK = published("deepseek_v3", "DeepseekV3", 61, 7168, 18432, 128, 128, 129280) | {
    "first_k_dense_replace": 3,
    "moe_layer_freq": 1,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
