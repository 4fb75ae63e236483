description: Changes to a small Transformer, with a GRU and Mask-Predict beside it. It needs lab-data/.
command: ablate
base: lab/small
seeds: 3
data: lab-data/short
changes:
  no-encoder-ff: {feed_forward: decoder}
  no-decoder-ff: {feed_forward: encoder}
  no-ff: {feed_forward: none}
  learned-positions: {positions: learned}
  stretched: {stretch: 4}
  shared-keys: {shared_keys: true}
  sandwich: {encoder_order: ssff, decoder_order: scscff}
  evolved: {cells: evolved}
  universal: {cells: universal, depth: 3}
  gru: {task: "tlkit.lab:Gru"}
  gru-no-attention: {task: "tlkit.lab:Gru", attention: false}
  mask-predict: {task: "tlkit.lab:MaskPredict", beams: 3}
notes: The data is German to English, of up to 10 English words, from Multi30k (Elliott et al. 2016), whose sentences were written for Flickr30K (Young et al. 2014) and translated by people.
