/* The frameworks that Hardy stands in for: how to know their logs, and the command that does their job. */
#include "doctor/log/reading.h"

/* A project comes after the framework that it is built on, and wins over it. */
enum { CAFFE = 1, VNET, MXNET, SNIPER, CHAINER, CORTEX, NEUROKERNEL };

static const struct {
    const char *name, *job, *commands;
} frameworks[] = {
    [CAFFE] = {"Caffe", "train and run Caffe's own files",
               "hardy train -solver SOLVER.prototxt; hardy test -model NET.prototxt -weights NET.caffemodel; "
               "hardy run deploy.prototxt --weights NET.caffemodel --input FILE"},
    [VNET] = {"V-Net", "train and run V-Net from its Caffe files",
              "hardy segment train NET.prototxt --data DIR; hardy segment run NET.prototxt VOLUME --weights "
              "NET.caffemodel --out MASK"},
    [MXNET] = {"MXNet", "run MXNet's models",
               "hardy run NAME-symbol.json --weights NAME-0000.params --input FILE"},
    [SNIPER] =
        {"SNIPER", "train and run SNIPER's detector",
         "hardy detect train --cfg FILE.yml; hardy detect run --cfg FILE.yml --weights FILE.params IMAGE"},
    [CHAINER] = {"Chainer", "run Chainer's scripts through its Python package", "python -m hardy SCRIPT.py"},
    [CORTEX] = {"Cortex", "run Cortex's saved networks", "hardy run NETWORK.nippy --input FILE"},
    [NEUROKERNEL] = {"Neurokernel", "simulate Neurokernel's circuits in double precision",
                     "hardy sim --lpu NAME=FILE.gexf --dt DT --steps N --out FILE.npz"},
};

static bool read_framework(hd_log_reading *r, const hd_match *match) {
    r->framework = (int)hd_max(r->framework, match->rule->value);
    return true;
}

void hd_offer_alternative(const hd_log_reading *r, hd_diagnosis *d) {
    int row = r->framework;
    if (row == 0)
        return;
    d->framework = frameworks[row].name;
    d->alternative =
        hd_text(d, "Hardy can %s, and needs no CUDA: %s", frameworks[row].job, frameworks[row].commands);
    /* V-Net's logs are Caffe's, and only the shapes in them hint at volumes. */
    if (row == CAFFE && r->five_axes)
        d->alternative = hd_text(d, "%s. To segment scans: %s", d->alternative, frameworks[VNET].commands);
}

const hd_rule hd_framework_rules[] = {
    {read_framework, CAFFE, HD_NOTE, NULL,
     "{src|include}/caffe/|libcaffe.|caffe::|_caffe.|import caffe>|caffe{.cpp|.bin| train| test}|"
     "{<net|<solver|layer_factory|_layer|syncedmem|math_functions|im2col|vol2col}.{cpp|hpp|cu}:# ~8 ]"},
    {read_framework, VNET, HD_NOTE, NULL, "vnet.py|/vnet/|3d-caffe"},
    {read_framework, MXNET, HD_NOTE, NULL, "/mxnet/|mxneterror|libmxnet|mshadow|import mxnet|mxnet::"},
    {read_framework, SNIPER, HD_NOTE, NULL, "sniper-mxnet|/sniper/ ~200 mxnet"},
    {read_framework, CHAINER, HD_NOTE, NULL, "/chainer/|{import|for|from|collecting} chainer>|<chainer."},
    {read_framework, CORTEX, HD_NOTE, NULL, "cortex{.|/}{compute|nn|verify|experiment}{.|/}|thinktopic/cortex"},
    {read_framework, NEUROKERNEL, HD_NOTE, NULL, "neurokernel|neurodriver"},
    {0}};
