// Feeds each 3x3 window of rtl/inputs.hex (1x6x6x8, NHWC) to the block, and writes dump.hex.
module bench;
  parameter CASES = 1;
  localparam SIDE = 6, CHANNELS = 8, OUT = SIDE / 3;

  reg [7:0] inputs[0:CASES*SIDE*SIDE*CHANNELS-1];
  reg [7:0] outputs[0:CASES*OUT*OUT*CHANNELS-1];
  reg clock = 0, first;
  reg [7:0] tap;
  wire [7:0] mean;
  integer n, y, x, c, k;

  average block (clock, first, tap, mean);

  initial begin
    $readmemh("rtl/inputs.hex", inputs);
    for (n = 0; n < CASES; n = n + 1)
      for (y = 0; y < OUT; y = y + 1)
        for (x = 0; x < OUT; x = x + 1)
          for (c = 0; c < CHANNELS; c = c + 1) begin
            for (k = 0; k < 9; k = k + 1) begin
              first = k == 0;
              tap = inputs[((n*SIDE+3*y+k/3)*SIDE+3*x+k%3)*CHANNELS+c];
              #1 clock = 1;
              #1 clock = 0;
            end
            outputs[((n*OUT+y)*OUT+x)*CHANNELS+c] = mean;
          end
    $writememh("dump.hex", outputs);
  end
endmodule
