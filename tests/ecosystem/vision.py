"""GluonCV's detection, segmentation and pose models, trained as its tutorials do."""

from unittest import mock

import gluoncv as gcv
import mxnet as mx
import numpy as np
from gluoncv.data.transforms.pose import heatmap_to_coord
from gluoncv.model_zoo.rcnn.rpn.rpn_target import RPNTargetGenerator
from gluoncv.model_zoo.ssd.target import SSDTargetGenerator
from gluoncv.model_zoo.yolo.yolo_target import YOLOV3PrefetchTargetGenerator

from ecosystem.workload import Workload, prepared, random_images, random_whole, sgd_step

SIDE = 128
BOXES = np.array([[[10, 14, 70, 90], [60, 40, 120, 100]], [[30, 8, 110, 60], [4, 50, 50, 122]]])
CLASSES = np.array([[[3], [11]], [[7], [0]]])


def model(name, **options):
    return gcv.model_zoo.get_model(name, pretrained_base=False, **options)


def detections(net, images):
    net.set_nms(nms_thresh=0.45, nms_topk=200, post_nms=10)
    return lambda: {"detections": mx.nd.concat(*net(images), dim=-1).asnumpy()}


def ssd():
    def frozen(*inputs, batch_norm=mx.sym.BatchNorm, **options):
        return batch_norm(*inputs, **options | {"use_global_stats": True})

    # Its batch norms are made as symbols, where `prepared` does not reach them.
    with mock.patch.object(mx.sym, "BatchNorm", frozen):
        net, images = prepared(model("ssd_300_mobilenet0.25_voc")), random_images(2, SIDE)
    # These have `fix_gamma`, for which stock overwrites them with ones and remx only ignores them.
    net.collect_params(".*expand.*gamma").initialize(mx.init.One(), force_reinit=True)
    infer = detections(net, images)
    with mx.autograd.train_mode():
        anchors = net(images)[2]
    generate = SSDTargetGenerator(negative_mining_ratio=-1)
    targets = [
        generate(anchors, None, mx.nd.array([boxes]), mx.nd.array([classes]))[:2]
        for boxes, classes in zip(BOXES, CLASSES, strict=True)
    ]
    targets = [mx.nd.concat(*parts, dim=0) for parts in zip(*targets, strict=True)]
    loss = gcv.loss.SSDMultiBoxLoss()

    def losses():
        return [part[0] for part in loss(*net(images)[:2], *targets)[1:]]

    return Workload(net, infer, sgd_step(net, losses))


def yolo():
    net, images = prepared(model("yolo3_mobilenet0.25_voc")), random_images(2, SIDE)
    infer = detections(net, images)
    boxes, classes = mx.nd.array(BOXES), mx.nd.array(CLASSES)
    with mx.autograd.train_mode():
        _, anchors, offsets, features, *_ = net(images)
    generate = YOLOV3PrefetchTargetGenerator(num_class=len(net.classes))
    targets = generate(images, features, anchors, offsets, boxes, classes, None)
    return Workload(net, infer, sgd_step(net, lambda: net(images, boxes, *targets), 1e-6))


def faster_rcnn():
    """The zoo's model on a smaller ResNet, with fewer proposals."""
    base = gcv.model_zoo.resnet18_v1b(use_global_stats=True)
    features, top_features = mx.gluon.nn.HybridSequential(), mx.gluon.nn.HybridSequential()
    features.add(base.conv1, base.bn1, base.relu, base.maxpool, base.layer1, base.layer2)
    features.add(base.layer3)
    top_features.add(base.layer4)
    net = gcv.model_zoo.FasterRCNN(
        features,
        top_features,
        gcv.data.VOCDetection.CLASSES,
        short=SIDE,
        max_size=SIDE,
        rpn_channel=256,
        scales=(2, 4, 6),
        # The sampler sorts equal keys, which stock keeps in order only among 16 or fewer.
        rpn_train_post_nms=14,
        rpn_test_post_nms=16,
        num_sample=8,
        max_num_gt=2,
    )
    # Calm pixels keep the proposals near their anchors.
    net, image = prepared(net), random_images(1, SIDE) / 4
    infer = detections(net, image)
    boxes, classes = mx.nd.array(BOXES[:1]), mx.nd.array(CLASSES[:1])
    anchors = net.rpn.anchor_generator(net.features(image)).reshape((-1, 4))
    labels, offsets, masks = map(mx.nd.array, RPNTargetGenerator()(boxes[0], anchors, SIDE, SIDE))
    objectness = mx.gluon.loss.SigmoidBinaryCrossEntropyLoss()
    category, huber = mx.gluon.loss.SoftmaxCrossEntropyLoss(), mx.gluon.loss.HuberLoss()

    def in_order(low, high, shape):
        return mx.sym.arange(np.prod(shape)).reshape(shape)

    def losses():
        # The sampler of proposals would draw other numbers on each library.
        with mock.patch.object(mx.sym.random, "uniform", in_order):
            outputs = net(image, boxes, classes)
        scores, deltas, *_, rpn_scores, rpn_deltas, _, kinds, box_targets, box_masks, _ = outputs
        return [
            objectness(rpn_scores.squeeze(), labels, labels >= 0),
            huber(rpn_deltas[0], offsets, masks),
            category(scores, kinds, kinds.expand_dims(-1) >= 0),
            huber(deltas, box_targets, box_masks),
        ]

    return Workload(net, infer, sgd_step(net, losses, 1e-5))


def segmentation(name, side):
    net = prepared(model(name, crop_size=side))
    images, labels = random_images(2, side), random_whole(net.nclass + 1, 2, side, side) - 1
    loss = gcv.loss.MixSoftmaxCrossEntropyLoss(aux=True, aux_weight=0.5)
    step = sgd_step(net, lambda: [loss(*net(images), labels)])
    return Workload(net, lambda: {"scores": net(images)[0].asnumpy()}, step)


def fcn():
    return segmentation("fcn_resnet50_voc", 64)


def deeplab():
    return segmentation("deeplab_resnet50_ade", 64)


def pspnet():
    return segmentation("psp_resnet50_ade", 64)


def pose():
    net = prepared(model("simple_pose_resnet18_v1b"), batch_statistics=True)
    images = random_images(2, 96)
    targets, loss = random_whole(2, 2, 17, 24, 24), mx.gluon.loss.L2Loss()

    def infer():
        heatmaps = net(images)
        joints, _ = heatmap_to_coord(heatmaps, BOXES[0])
        return {"heatmaps": heatmaps.asnumpy(), "joints": joints.asnumpy()}

    return Workload(net, infer, sgd_step(net, lambda: [loss(net(images), targets)]))
