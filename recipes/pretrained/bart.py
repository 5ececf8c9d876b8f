"""Print BART's greedy summary of a text. Try hf://facebook/bart-large-cnn."""

from command import command_line, print_continuation

with command_line(__doc__, "text", "bart", generates=True) as (model, options):
    print_continuation(model, options)
