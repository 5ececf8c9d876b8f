"""Print a Llama's greedy continuation of a text. Try hf://HuggingFaceTB/SmolLM2-135M-Instruct."""

from command import command_line, print_continuation

with command_line(__doc__, "text", "llama", "mistral", generates=True) as (model, options):
    print_continuation(model, options)
