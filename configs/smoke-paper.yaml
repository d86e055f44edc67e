# The smoke paper's schedule. It names no scale or optimiser; s and AdamW are our reading.
# It also starts from a pretrained backbone: add --weights for that.
model: smoke-s
image_size: 640
epochs: 200
batch_size: 32
accumulate: 2
optimizer: adamw
lr: 0.001
warmup: 0.015
average: reference
mosaic_off: 0.05
rotation: corners
favour_small: false
mosaic: 1
zoom: 0.5
start_size: 1
weather: 0
