"""An ordinary script for continuous batching in transformers. Its model has 3 B random weights."""

from itertools import islice

import torch
from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig, LlamaConfig

torch.manual_seed(0)
shape = {"hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 28}
config = LlamaConfig(num_attention_heads=24, num_key_value_heads=8, **shape)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()

# A cache that sized itself would differ with the free memory, and so would the batches and their rounding.
manager = model.init_continuous_batching(
    GenerationConfig(max_new_tokens=12, do_sample=False, eos_token_id=-1),
    ContinuousBatchingConfig(num_blocks=16, max_batch_tokens=1024),
)
prompts = [torch.randint(config.vocab_size, (length,)).tolist() for length in range(32, 224, 8)]
requests = manager.add_requests(prompts)
manager.start()
answers = {answer.request_id: answer.generated_tokens for answer in islice(manager, len(requests))}
manager.stop()
if len(answers) < len(requests):
    raise SystemExit("a request was not answered")  # the manager only logs its errors
for request in requests:
    print(request, answers[request])
