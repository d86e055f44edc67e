# The best model without motion that was found for towers, to compare tower.yaml with.
model: edge-n
backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
image_size: 448
weather: 0
mosaic: 1
zoom: 0.5
stretch: 0.4
