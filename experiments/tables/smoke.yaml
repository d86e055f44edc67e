# Tables 8 and 9 of the smoke paper, which defines its size APs at IoU 0.5. Its cost columns fit no YOLOv8.
title: The smoke paper
data: uav
metric: AP
rows:
  - name: YOLOv8
    train: {model: yolov8}
    main: true
    paper: {AP: 0.761, AP50: 0.843, AP75: 0.774, AP50_small: 0.695, AP50_medium: 0.756, AP50_large: 0.893}
  - name: GIoU
    train: {model: yolov8, box_loss: giou}
    paper: {AP: 0.764, AP50: 0.846, AP75: 0.778, AP50_small: 0.698, AP50_medium: 0.759, AP50_large: 0.897}
  - name: DIoU
    train: {model: yolov8, box_loss: diou}
    paper: {AP: 0.763, AP50: 0.845, AP75: 0.777, AP50_small: 0.697, AP50_medium: 0.759, AP50_large: 0.896}
  - name: WIoU v3
    train: {model: yolov8, box_loss: wiou}
    paper: {AP: 0.769, AP50: 0.851, AP75: 0.783, AP50_small: 0.703, AP50_medium: 0.764, AP50_large: 0.901}
  - name: WIoU v3 + GSConv
    train: {model: yolov8, box_loss: wiou, neck_conv: gsconv}
    paper: {AP: 0.783, AP50: 0.863, AP75: 0.805, AP50_small: 0.709, AP50_medium: 0.776, AP50_large: 0.915}
  - name: WIoU v3 + BiFormer
    train: {model: yolov8, box_loss: wiou, attention: biformer}
    paper: {AP: 0.780, AP50: 0.859, AP75: 0.802, AP50_small: 0.707, AP50_medium: 0.773, AP50_large: 0.912}
  - name: All three
    train: {model: smoke}
    main: true
    paper: {AP: 0.794, AP50: 0.871, AP75: 0.824, AP50_small: 0.713, AP50_medium: 0.785, AP50_large: 0.926}
budgets:
  short:
    recipe: ../../configs/short.yaml
    scale: n
    image_size: 320
    epochs: 25
    seeds: [0]
    main_seeds: [1, 2]
    rows:
      - name: All three, with rotations
        train: {model: smoke, rotation: corners}
      - name: Faster R-CNN
        rival:
          model: fasterrcnn_mobilenet_v3_large_320_fpn
          lr: 0.001
          options: {rpn_score_thresh: 0, box_batch_size_per_image: 64}
  full:
    recipe: ../../configs/smoke-paper.yaml
    scale: s
    image_size: 640
    epochs: 200
    seeds: [0, 1, 2]
    rows:
      - name: All three, without rotations
        train: {model: smoke, rotation: none}
      - name: Faster R-CNN
        rival: {model: fasterrcnn_resnet50_fpn, lr: 0.0001, weights_backbone: IMAGENET1K_V1}
