# The recipe for fixed watch-tower cameras. Add --data, and --minutes or --epochs.
model: edge-n
motion: true
image_size: 320
start_size: 1
# A tower's history holds few fires, so they are varied more than by default.
mosaic: 1
zoom: 0.5
stretch: 0.4
paste: 1
