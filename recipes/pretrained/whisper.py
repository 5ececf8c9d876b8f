"""Print Whisper's greedy transcript of up to 30 seconds of speech. Try hf://openai/whisper-tiny."""

from command import command_line, tokenizer_of

with command_line(__doc__, "audio", "whisper", generates=True) as (model, options):
    found = model.generate([model.read_audio(options.audio)], max_new_tokens=options.tokens)
    print(tokenizer_of(options.model).decode(found.ids[0]).strip())
