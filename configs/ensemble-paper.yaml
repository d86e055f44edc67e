# The ensemble paper's schedule. It names no scale, batch or optimiser; s, 16 and SGD are our reading.
# Train once as it stands and once with --model wss-s.
model: wsb-s
image_size: 640
epochs: 300
batch_size: 16
accumulate: 4
optimizer: sgd
lr: 0.01
warmup: 0.01
average: reference
mosaic_off: 0
mosaic: 1
zoom: 0.5
start_size: 1
weather: 0
