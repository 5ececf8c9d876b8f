"""Print a vision Transformer's label for an image. Try hf://google/vit-base-patch16-224."""

import keras
from command import command_line

with command_line(__doc__, "image", "vit") as (model, options):
    logits = model.logits(model(model.read_image(options.image)[None]))
    print(model.settings.labels[int(keras.ops.argmax(logits[0]))])
