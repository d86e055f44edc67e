# Table 1 of the ensemble paper, whose mAP is the mean of its small and large APs. We assume IoU 0.5.
title: The ensemble paper
data: uav
metric: AP50_small_large
rows:
  - name: YOLOv5
    train: {model: yolov5}
    main: true
    paper: {AP50_small_large: 0.847, AP50_small: 0.802, AP50_large: 0.893}
  - name: SE
    train: {model: yolov5, attention: se}
    paper: {AP50_small_large: 0.841, AP50_small: 0.762, AP50_large: 0.919}
  - name: SimAM
    train: {model: yolov5, attention: simam}
    paper: {AP50_small_large: 0.849, AP50_small: 0.814, AP50_large: 0.883}
  - name: WFIoU
    train: {model: yolov5, box_loss: wfiou}
    paper: {AP50_small_large: 0.855, AP50_small: 0.811, AP50_large: 0.898}
  - name: SE + BiFPN + WFIoU
    train: {model: yolov5, attention: se, fusion: bifpn, box_loss: wfiou}
    paper: {AP50_small_large: 0.853, AP50_small: 0.778, AP50_large: 0.928}
  - name: SimAM + SPPFCSPC + WFIoU
    train: {model: yolov5, attention: simam, pooling: sppfcspc, box_loss: wfiou}
    paper: {AP50_small_large: 0.863, AP50_small: 0.824, AP50_large: 0.901}
  - name: The two above, fused
    fuse: [SE + BiFPN + WFIoU, SimAM + SPPFCSPC + WFIoU]
    paper: {AP50_small_large: 0.884, AP50_small: 0.833, AP50_large: 0.935}

  # The abstract pairs the blocks the other way, and the paper has one figure for the ensemble.
  - name: WSB
    train: {model: wsb}
    main: true
  - name: WSS
    train: {model: wss}
    main: true
  - name: WSB and WSS, fused
    fuse: [WSB, WSS]
    main: true
    paper: {AP50_small_large: 0.884, AP50_small: 0.833, AP50_large: 0.935}
  - name: WSB and WSS, fused by max
    fuse: [WSB, WSS]
    rule: max
    main: true

  # The control that the paper lacks: does any second model help as much?
  - name: Two YOLOv5s, fused
    fuse: [YOLOv5, YOLOv5]
    main: true
  - name: Two YOLOv5s, fused by max
    fuse: [YOLOv5, YOLOv5]
    rule: max
    main: true
budgets:
  short:
    recipe: ../../configs/short.yaml
    scale: n
    image_size: 320
    epochs: 25
    seeds: [0]
    main_seeds: [1, 2]
  full:
    recipe: ../../configs/ensemble-paper.yaml
    scale: s
    image_size: 640
    epochs: 300
    seeds: [0, 1, 2]
