"""Print GPT-2's greedy continuation of a text. Try hf://distilbert/distilgpt2."""

from command import command_line, print_continuation

with command_line(__doc__, "text", "gpt2", generates=True) as (model, options):
    print_continuation(model, options)
